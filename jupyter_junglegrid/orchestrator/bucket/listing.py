"""Turns ``--file s3://…`` into a manifest, whose entries a machine fetches by itself."""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
import time

import msgspec

from ...errors import InvalidRequestError
from ...model.paths import is_contained_path
from ...settings import Settings
from ...settings.bucket import BUCKET_NAME
from ...spool import Spool, digest_of
from .service import BucketError, Listed, Service, open_service

MAX_FILES = 20_000
# The same objects get the same manifest for this long, so that it need not travel again.
_SIGNED_FOR_S = 3600


def spool_manifest(pattern: str, settings: Settings, spool: Spool) -> str:
    """Return the digest of the manifest of ``s3://BUCKET/PATH[:DEST]``. This blocks."""
    found = re.fullmatch(rf"s3://({BUCKET_NAME})(?:/(.*?))?(?::([^:]*))?", pattern, re.DOTALL)
    if not found:
        raise InvalidRequestError(f"--file {pattern}: write s3://BUCKET/PATH, or that and :DEST.")
    try:
        service = open_service(settings)
        placed = _place(service, found[1], found[2] or "", found[3] or "")
        manifest = _sign(service, found[1], placed, int(time.time() // _SIGNED_FOR_S))
    except (BucketError, InvalidRequestError) as error:
        raise InvalidRequestError(f"--file {pattern}: {error}") from None
    if spool.lacks([digest := digest_of([manifest])]):
        spool.write(digest, len(manifest), [manifest])
    return digest


def _place(
    service: Service, bucket: str, path: str, destination: str
) -> tuple[tuple[str, Listed], ...]:
    """A file or a folder goes under its own name, unless it is given another."""
    name = posixpath.basename(path.rstrip("/")) or bucket
    first = next(service.list(bucket, path), None) if path[-1:] not in "/" else None
    if first and first.key == path:
        is_into = destination in ("", ".") or destination.endswith("/")
        placed = [(posixpath.join(destination, name) if is_into else destination, first)]
    else:
        prefix = f"{path.rstrip('/')}/" if path else ""
        # Consoles mark a folder with an empty object.
        files = (each for each in service.list(bucket, prefix) if not each.key.endswith("/"))
        folder = name if destination in ("", ".") else destination.rstrip("/")
        placed = [
            (f"{folder}/{each.key.removeprefix(prefix)}", each)
            for each in itertools.islice(files, MAX_FILES + 1)
        ]
    if not placed:
        raise InvalidRequestError("there is no such object or folder. Check the path.")
    if len(placed) > MAX_FILES:
        raise InvalidRequestError(f"it has over {MAX_FILES:,} files. Pack them into archives.")
    placed = [(place.removeprefix("./"), each) for place, each in placed]
    for place, _ in placed:
        if not is_contained_path(place):
            raise InvalidRequestError(f"{place[:200]!r} is not a place in the job's workspace.")
    return tuple(placed)


@functools.lru_cache(maxsize=8)
def _sign(
    service: Service, bucket: str, placed: tuple[tuple[str, Listed], ...], _period: int
) -> bytes:
    def describe(place: str, each: Listed) -> tuple[str, str, int, bool, str]:
        version = digest_of([repr((bucket, each.key, each.size, each.etag)).encode()])
        return place, version, each.size, False, service.sign("get", bucket, each.key)

    return msgspec.json.encode(list(itertools.starmap(describe, placed)))
