"""Gives the orchestrator the files and values that it lacks, before a job is submitted."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ..errors import ConflictError, InvalidRequestError, UnreachableError
from ..runner.protocol.frames import encode
from ..spool import Pieces, Spool, digest_of, read_pieces
from .api import Api

# Many proxies refuse a body above 1 MB.
_BODY_BYTES = 900_000
_DIGESTS_AT_ONCE = 20_000
_TRIES = 3

# Called with the bytes moved so far and the bytes to move.
Progress = Callable[[int, int], None]


class Blob(NamedTuple):
    """A file or a packed value, known by the digest of its content."""

    digest: str
    size: int
    # What the user knows it as.
    name: str
    # A file's path, or else what gives the bytes.
    source: str | Callable[[], Pieces]

    @classmethod
    def of_json(cls, name: str, value: object) -> Blob:
        text = json.dumps(value, separators=(",", ":")).encode()
        return cls(digest_of([text]), len(text), name, lambda: [text])


def send_blobs(api: Api, blobs: Iterable[Blob], progress: Progress) -> None:
    by_digest = {blob.digest: blob for blob in blobs}
    if not api.remote:
        _spool(api, by_digest, progress)
        return
    for tries_left in reversed(range(_TRIES)):
        try:
            _upload(api, by_digest, progress)
        except (UnreachableError, ConflictError):  # What did arrive is not sent again.
            if not tries_left:
                raise
        else:
            return


def _spool(api: Api, blobs: Mapping[str, Blob], progress: Progress) -> None:
    spool = Spool(api.home.path)
    spool.drop_damaged(blobs)
    lacking = [blobs[digest] for digest in spool.lacks(blobs)]
    done, total = 0, sum(blob.size for blob in lacking)

    def counted(blob: Blob) -> Pieces:
        nonlocal done
        for piece in _read(blob):
            yield piece
            progress(done := done + len(piece), total)

    if lacking:
        api.home.create()
    for blob in lacking:
        if not spool.write(blob.digest, blob.size, counted(blob)):
            raise ConflictError(f"{blob.name} changed while it was being read. Run the job again.")


def _upload(api: Api, blobs: Mapping[str, Blob], progress: Progress) -> None:
    digests = iter(blobs)
    offsets: dict[str, int] = {}
    while batch := list(itertools.islice(digests, _DIGESTS_AT_ONCE)):
        offsets |= api.missing_blobs(batch)
    done, total = sum(offsets.values()), sum(blobs[digest].size for digest in offsets)
    body = bytearray()
    for digest, offset in offsets.items():
        blob = blobs[digest]
        for start, piece in _slices(blob, min(offset, max(0, blob.size - 1))):
            frame = encode("blob", piece, digest=digest, offset=start, size=blob.size)
            if len(body) + len(frame) > _BODY_BYTES + 1000:
                api.send_blobs(bytes(body))
                progress(done, total)
                body.clear()
            body += frame
            done += len(piece)
    if body:
        api.send_blobs(bytes(body))
        progress(total, total)


def _slices(blob: Blob, offset: int) -> Iterator[tuple[int, bytes]]:
    """Yield the blob from an offset, in slices that each fill a request; at least one."""
    position, gathered = 0, bytearray()
    for piece in _read(blob):
        gathered += memoryview(piece)[max(0, offset - position) :]
        position += len(piece)
        while len(gathered) > _BODY_BYTES:
            yield position - len(gathered), bytes(gathered[:_BODY_BYTES])
            del gathered[:_BODY_BYTES]
    yield position - len(gathered), bytes(gathered)


def _read(blob: Blob) -> Pieces:
    try:
        yield from read_pieces(blob.source) if isinstance(blob.source, str) else blob.source()
    except OSError as error:
        raise InvalidRequestError(f"Cannot read {blob.name}: {error.strerror}.") from None
