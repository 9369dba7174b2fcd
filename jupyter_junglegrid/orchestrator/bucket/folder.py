"""This installation's own folder in the bucket. Nothing outside it is ever written or deleted."""

from __future__ import annotations

import contextlib
import re
import secrets
import time
from collections.abc import Callable, Container
from pathlib import Path

from ... import wire
from ...providers.installation import name_installation
from ...providers.reports import report
from ...runner.bucket import presigned
from ...runner.bucket.layout import SLOTS
from ...settings import Settings
from ...settings.bucket import BucketSettings
from .service import BucketError, Listed, open_service

INDEX = "index"
KEPT_S = 14 * 86_400
_OURS = re.compile(
    rf"inputs/\w+/[0-9a-f]{{64}}|checks/[0-9a-f]{{16}}|parcels/(?P<machine>mac_\w+)/(\d+|{INDEX})"
)


def has_bucket(settings: Settings) -> bool:
    return bool(settings.of(BucketSettings).bucket)


class Folder:
    """Making one and every method block, and may raise BucketError."""

    def __init__(self, settings: Settings, home: Path, owner: str | None = None) -> None:
        self._service = open_service(settings)
        location = settings.of(BucketSettings).bucket
        self.owner = owner or name_installation(home / "bucket")
        self.url = f"{location}/junglegrid/{self.owner}/"
        self._bucket, _, self._root = self.url.removeprefix("s3://").partition("/")

    def prove(self) -> None:
        """Do once each thing that a machine or we will, and leave nothing behind."""
        name, content = f"checks/{secrets.token_hex(8)}", secrets.token_bytes(32)
        self.sizes(name)  # First, since boto3 tells best what is wrong.
        try:
            presigned.put(self._sign_put(name), len(content), [content])
            is_same = b"".join(presigned.get(self.sign_get(name))) == content
        except OSError as error:
            message = f"The bucket refused a presigned URL: {error}."
            # For its own requests boto3 finds the right region, so a wrong one shows only here.
            fix = "Check JUNGLEGRID_BUCKET_REGION, and that the key may write."
            raise BucketError(message, fix) from None
        is_same = is_same and self.read(name, 8, 8) == content[8:16]
        self._service.delete(self._bucket, self._root + name)
        if not is_same:
            raise BucketError("The bucket gave back other bytes.", "Use another S3 service.")

    def sizes(self, prefix: str) -> dict[str, int]:
        listed = self._service.list(self._bucket, self._root + prefix)
        return {each.key.removeprefix(self._root): each.size for each in listed}

    def sign_get(self, name: str) -> str:
        return self._service.sign("get", self._bucket, self._root + name)

    def sign_parcel(self, machine_id: str) -> list[str]:
        return [self._sign_put(f"parcels/{machine_id}/{n}") for n in (*range(SLOTS), INDEX)]

    def read(self, name: str, offset: int, size: int) -> bytes:
        return self._service.read(self._bucket, self._root + name, offset, size)

    def upload(self, name: str, path: Path, on_sent: Callable[[int], None]) -> None:
        self._service.upload(self._bucket, self._root + name, path, on_sent)

    def prune(self, awaited: Container[str], collected: Container[str]) -> None:
        """Delete the parcels of the machines that are collected, and all else that is old."""

        def is_spare(each: Listed) -> bool:
            ours = _OURS.fullmatch(each.key.removeprefix(self._root))
            if not ours or ours["machine"] in awaited:
                return False
            return ours["machine"] in collected or time.time() - each.modified > KEPT_S

        for each in list(filter(is_spare, self._service.list(self._bucket, self._root))):
            self._service.delete(self._bucket, each.key)
        with contextlib.suppress(BucketError):  # That takes a right of its own.
            self._service.abort_uploads(self._bucket, self._root, is_spare)

    def _sign_put(self, name: str) -> str:
        return self._service.sign("put", self._bucket, self._root + name)


def check_bucket(settings: Settings, home: Path) -> wire.ProviderCheck:
    verdict = report(
        "not_configured", "No bucket is set.", "Set JUNGLEGRID_BUCKET to s3://NAME/FOLDER."
    )
    try:
        if has_bucket(settings):
            (folder := Folder(settings, home)).prove()
            verdict = report(
                "ready", f"Wrote, read, listed and deleted an object under {folder.url}."
            )
    except BucketError as error:
        verdict = report("api_error", error.message, error.fix)
    return {"name": "bucket", **verdict, "machines": []}
