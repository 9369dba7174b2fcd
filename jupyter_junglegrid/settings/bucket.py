"""The settings of the optional bucket."""

from __future__ import annotations

import re

from traitlets import Unicode

from ..errors import InvalidRequestError
from . import Settings
from . import values as read

BUCKET_NAME = r"[A-Za-z0-9][\w.-]{1,254}"


def _location(text: str) -> str:
    is_valid = re.fullmatch(rf"s3://{BUCKET_NAME}(/[\w.=@+-]+)*/?", text, re.ASCII)
    if not is_valid or {".", ".."} & set(text.split("/")):
        raise InvalidRequestError("Write s3://NAME or s3://NAME/FOLDER, with no spaces.")
    return text.rstrip("/")


def _endpoint(text: str) -> str:
    url = read.address(text if "://" in text else f"https://{text}")
    if not (url.startswith("https:") or read.is_loopback(url)):
        raise InvalidRequestError("Use https, since your files are sent there.")
    return url


class BucketSettings(Settings):
    """Where the bucket is, and its key."""

    bucket = Unicode(
        help="s3://NAME/FOLDER, where rented machines find their inputs and leave their work."
    ).tag(env="JUNGLEGRID_BUCKET", read=_location)
    bucket_endpoint = Unicode(
        help="The S3 service, such as https://atl1.digitaloceanspaces.com. Unset means Amazon's."
    ).tag(env="JUNGLEGRID_BUCKET_ENDPOINT", read=_endpoint, is_host=True)
    bucket_region = Unicode("us-east-1", help="The region that requests are signed for.").tag(
        env="JUNGLEGRID_BUCKET_REGION", read=read.slug
    )
    bucket_key_id = Unicode(help="The id of an access key for the bucket.").tag(
        env="JUNGLEGRID_BUCKET_KEY_ID", read=read.token
    )
    bucket_secret = Unicode(help="That key's secret, which never leaves this computer.").tag(
        env="JUNGLEGRID_BUCKET_SECRET", read=read.token, is_secret=True
    )
