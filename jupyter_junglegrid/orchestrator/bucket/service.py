"""An S3 service, through boto3. Every call blocks, and so is made from a thread."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...settings import Settings
from ...settings.bucket import BucketSettings

# The longest that a signature of version 4 can last.
URL_LIFETIME_S = 7 * 86_400
_KEY_FIX = "Check JUNGLEGRID_BUCKET_KEY_ID and JUNGLEGRID_BUCKET_SECRET, and the key's rights."
_FIXES = {
    "NoSuchBucket": "Create the bucket, or check its name.",
    "RequestTimeTooSkewed": "Set this computer's clock.",
    "AuthorizationHeaderMalformed": "Check JUNGLEGRID_BUCKET_REGION.",
    "PermanentRedirect": "Check JUNGLEGRID_BUCKET_REGION.",
}


class BucketError(OSError):
    """The message gives the cause, and ``fix`` the next step."""

    def __init__(self, message: str, fix: str, *, is_absent: bool = False) -> None:
        super().__init__(f"{message} {fix}")
        self.message, self.fix, self.is_absent = message, fix, is_absent


class Listed(NamedTuple):
    """One object."""

    key: str
    size: int
    modified: float
    etag: str


class Service:
    """One key's access. It uses no credentials but those that it is given."""

    def __init__(self, endpoint: str, region: str, key_id: str, secret: str) -> None:
        try:
            import boto3  # noqa: PLC0415 - an extra
            from botocore.config import Config  # noqa: PLC0415
        except ImportError:
            fix = "Run `pip install 'jupyter_junglegrid[bucket]'`, and then `junglegrid stop`."
            raise BucketError("A bucket needs boto3.", fix) from None
        config = Config(
            signature_version="s3v4",
            s3={"addressing_style": "path" if endpoint else "virtual"},
            # Several services refuse the checksum headers that boto3 would add.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            # Or else a profile of the user's could send us elsewhere.
            defaults_mode="legacy",
            ignore_configured_endpoint_urls=True,
            connect_timeout=10,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 2},
        )
        with _explaining():
            self._client: Any = boto3.Session(key_id, secret, region_name=region).client(
                "s3", endpoint_url=endpoint or None, config=config
            )

    def sign(self, action: Literal["get", "put"], bucket: str, key: str) -> str:
        with _explaining():
            place = {"Bucket": bucket, "Key": key}
            return str(
                self._client.generate_presigned_url(f"{action}_object", place, URL_LIFETIME_S)
            )

    def list(self, bucket: str, prefix: str) -> Iterator[Listed]:
        with _explaining():
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=bucket, Prefix=prefix):
                for each in page.get("Contents", ()):
                    modified = each["LastModified"].timestamp()
                    yield Listed(each["Key"], each["Size"], modified, each["ETag"])

    def read(self, bucket: str, key: str, offset: int, size: int) -> bytes:
        """Return fewer bytes, or none, if the object has no more."""
        try:
            with _explaining():
                span = f"bytes={offset}-{offset + size - 1}"
                with self._client.get_object(Bucket=bucket, Key=key, Range=span)["Body"] as body:
                    return bytes(body.read(size))
        except BucketError as error:
            if error.is_absent:
                return b""
            raise

    def upload(self, bucket: str, key: str, path: Path, on_sent: Callable[[int], None]) -> None:
        """A large file goes in parts. If ``on_sent`` raises, those are deleted."""
        with _explaining(), path.open("rb") as file:
            self._client.upload_fileobj(file, bucket, key, Callback=on_sent)

    def delete(self, bucket: str, key: str) -> None:
        with _explaining():
            self._client.delete_object(Bucket=bucket, Key=key)

    def abort_uploads(self, bucket: str, prefix: str, is_spare: Callable[[Listed], bool]) -> None:
        """The parts of an upload that a crash cut short are paid for, and are in no listing."""
        with _explaining():
            found = self._client.list_multipart_uploads(Bucket=bucket, Prefix=prefix)
            for each in found.get("Uploads", ()):
                if is_spare(Listed(each["Key"], 0, each["Initiated"].timestamp(), "")):
                    self._client.abort_multipart_upload(
                        Bucket=bucket, Key=each["Key"], UploadId=each["UploadId"]
                    )


def open_service(settings: Settings) -> Service:
    own = settings.of(BucketSettings)
    if not (own.bucket_key_id and own.bucket_secret):
        raise BucketError(
            "There is no key for the bucket.",
            "Set JUNGLEGRID_BUCKET_KEY_ID and JUNGLEGRID_BUCKET_SECRET.",
        )
    return _connect(own.bucket_endpoint, own.bucket_region, own.bucket_key_id, own.bucket_secret)


_connect = functools.lru_cache(maxsize=4)(Service)


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError  # noqa: PLC0415 - an extra
    from urllib3.exceptions import HTTPError  # noqa: PLC0415

    try:
        yield
    except ClientError as error:
        facts = error.response.get("Error", {})
        code, said = facts.get("Code", ""), str(facts.get("Message"))[:200].rstrip(".")
        is_refusal = error.response["ResponseMetadata"].get("HTTPStatusCode") in (401, 403)
        raise BucketError(
            f"The bucket's service answered: {said} ({code}).",
            _FIXES.get(code, _KEY_FIX if is_refusal else "Try again later."),
            is_absent=code in ("NoSuchKey", "InvalidRange"),
        ) from None
    except (BotoCoreError, HTTPError, ValueError) as error:
        raise BucketError(
            f"The bucket cannot be reached: {str(error)[:200].rstrip('.')}.",
            "Check JUNGLEGRID_BUCKET_ENDPOINT, and the network.",
        ) from None
