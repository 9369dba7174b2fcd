"""The routes by which a client elsewhere gives a job its files, variables and secrets."""

from __future__ import annotations

import asyncio
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ...errors import ConflictError, InvalidRequestError
from ...model.request import PathText, check_secrets
from ...model.security.keys import Scope
from ...model.uploads import check_upload_size
from ...model.variables import Digest, Size
from ...orchestrator.bucket.listing import spool_manifest
from ...runner.protocol.frames import Decoder, ProtocolError
from .handler import Handler


class Digests(Struct):
    """The blobs that a client asks about."""

    digests: Annotated[list[Digest], Meta(max_length=100_000)]


class _Piece(Struct):
    digest: Digest
    offset: Size
    size: Size


class BlobsHandler(Handler):
    """Says which blobs are missing, and receives them."""

    scopes = {"POST": Scope.SUBMIT, "PUT": Scope.SUBMIT}  # noqa: RUF012

    async def post(self) -> None:
        """Answer with the blobs that are lacking, and how much of each has come already."""
        spool = self.state.blobs.spool(self.key_id)
        digests = self.read_body(Digests).digests
        await asyncio.to_thread(spool.drop_damaged, digests)
        lacking = spool.lacks(digests)
        self.answer({"missing": {digest: spool.received_bytes(digest) for digest in lacking}})

    async def put(self) -> None:
        """Take pieces of blobs, as frames, so that one request can hold many small files."""
        spool = self.state.blobs.spool(self.key_id)
        try:
            frames = Decoder().feed(self.request.body)
            pieces = [(msgspec.convert(frame.fields, _Piece), frame.body) for frame in frames]
        except (ProtocolError, msgspec.ValidationError) as error:
            raise InvalidRequestError(f"The body must be frames of blobs: {error}.") from None
        for piece, data in pieces:
            if self.key:
                check_upload_size(piece.size, self.service.uploads.max_bytes)
            if not spool.lacks([piece.digest]):
                continue
            spool.append(piece.digest, piece.size, piece.offset, data)
            is_last = piece.offset + len(data) >= piece.size
            if is_last and not await asyncio.to_thread(spool.complete, piece.digest):
                raise ConflictError(
                    "A file or variable changed while it was being sent. Run the job again.",
                    code="UPLOAD_MISMATCH",
                )
        self.answer({"received": len(pieces)})


class BucketPath(Struct):
    """An object or a folder of a bucket, as ``s3://BUCKET/PATH[:DEST]``."""

    path: PathText


class BucketManifestHandler(Handler):
    """Only for the owner, whose key to the bucket it uses."""

    async def post(self) -> None:
        """Answer with the digest of a manifest, which a request's ``files`` can name."""
        path, spool = self.read_body(BucketPath).path, self.state.blobs.spool(None)
        digest = await asyncio.to_thread(spool_manifest, path, self.read_settings(), spool)
        self.answer({"digest": digest})


class Secrets(Struct):
    """The values of a job's secrets, by name."""

    secrets: dict[str, str]


class SecretsHandler(Handler):
    """Takes a job's or a sweep's secrets again, after a restart has lost them."""

    scopes = {"PUT": Scope.SUBMIT}  # noqa: RUF012

    def put(self, holder_id: str) -> None:
        secrets = self.read_body(Secrets).secrets
        check_secrets(secrets)
        is_sweep = holder_id.startswith("sweep_")
        holder = self.find_sweep(holder_id) if is_sweep else self.find_job(holder_id)
        if not holder.has_ended:
            self.state.secrets.keep(holder.id, secrets)
        self.answer({"id": holder.id})
