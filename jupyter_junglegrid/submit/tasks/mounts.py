"""Reads a SkyPilot task's ``file_mounts``."""

from __future__ import annotations

import hashlib
import posixpath
import re
from typing import NamedTuple

from ...errors import InvalidRequestError, blaming
from ...model.paths import is_contained_path
from .documents import Fields, as_fields, list_at, match_at, sort_out, text_at

WORKDIR = "~/sky_workdir"
# These speak S3's protocol.
_SCHEMES = ("s3", "gs", "r2", "cw", "nebius", "oci", "vastdata")
_FIELDS = ("name", "source", "mode", "store", "persistent", "type", "config")


class Mount(NamedTuple):
    """What a task finds at one place."""

    # Absolute, under `~`, or relative to the workspace.
    place: str
    # Paths on this computer. Those of a list keep their names, inside the place.
    sources: tuple[str, ...] = ()
    is_list: bool = False
    url: str = ""
    # A bucket that SkyPilot would make. Here it is the folder of that name under artifacts/.
    bucket: str = ""
    # Whether what the task writes there outlasts it.
    is_kept: bool = False

    @property
    def is_in_workspace(self) -> bool:
        return not (self.place == "~" or self.place.startswith(("/", "~/")))

    @property
    def needs_endpoint(self) -> bool:
        return bool(self.url) and not self.url.startswith(("s3:", "gs:"))

    @property
    def store(self) -> str:
        """Where in the workspace its content lies. If that is not its place, a link leads there."""
        if self.bucket and self.is_kept:
            return f"artifacts/{self.bucket}"
        if self.is_in_workspace and not self.url:
            return self.place
        # A session's workspace may still have another task's.
        digest = hashlib.sha256(repr(self).encode()).hexdigest()[:8]
        return f".junglegrid/mounts/{digest}"


def read_mounts(fields: Fields, task_name: str) -> list[Mount]:
    mounts = []
    for place, source in fields.items():
        with blaming(f"`file_mounts.{place[:200]}`"):
            storage = source if isinstance(source, dict) else {"source": source, "mode": "COPY"}
            mounts.append(_read_mount(_read_place(place), as_fields(storage, "It"), task_name))
    # One may lie inside another.
    return sorted(mounts, key=lambda mount: mount.place.count("/"))


def _read_place(text: str) -> str:
    place = posixpath.normpath(re.sub(rf"^{WORKDIR}(?=/|$)", ".", text.strip()))
    is_plain = "://" not in text and ".." not in text.split("/")
    if not (is_plain and (place == "." or is_contained_path(place.lstrip("/")))):
        raise InvalidRequestError("That is no place for files. Give one such as /data or ~/data.")
    return place


def _read_mount(place: str, storage: Fields, task_name: str) -> Mount:
    sort_out(storage, _FIELDS, instead={"_bucket_sub_path": "add it to `source`"})
    if text_at(storage, "store").lower() == "volume":
        raise InvalidRequestError("A cloud's volume cannot be attached. Leave `store` out.")
    is_kept = not match_at(storage, "mode", "(COPY)|MOUNT|MOUNT_CACHED|", "COPY")[1]
    is_list = isinstance(storage.get("source"), list)
    sources = tuple(text_at({"source": each}, "source") for each in list_at(storage, "source"))
    if any("://" in source for source in sources):
        if is_list:
            raise InvalidRequestError("A list of sources holds only local paths.")
        return Mount(place, url=_check_url(sources[0]), is_kept=is_kept)
    if not (sources or "name" in storage) or not all(sources):
        raise InvalidRequestError("It is left for you to fill in. Give a `name` or a `source`.")
    if sources and not is_kept:
        return Mount(place, sources, is_list)
    # Examples leave the name out, since no two buckets may share one. Two folders may.
    default = "-".join(re.findall(r"\w+", f"{task_name} {place}"))[:60]
    name = match_at(storage, "name", r"\w[\w.-]{0,62}", "my-checkpoints", default)[0]
    return Mount(place, sources, is_list, bucket=name, is_kept=is_kept)


def _check_url(url: str) -> str:
    url = re.sub(r"^(oci://[^/@]+)@[^/]+", r"\1", url)  # Its region is part of its address.
    if not re.fullmatch(rf"({'|'.join(_SCHEMES)})://\w[\w.-]*(/.*)?", url):
        raise InvalidRequestError(
            f"{url[:200]} is not a bucket that can be copied. Give one such as s3://name/path "
            f"(or {', '.join(_SCHEMES[1:])}), or download it in `setup`."
        )
    return url
