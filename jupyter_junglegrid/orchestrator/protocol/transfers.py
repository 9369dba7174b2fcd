"""One job's files on one link: the inputs that go out, and the results that come in."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from ...runner.protocol.commands import File, Input, Read, encode_command
from ...runner.protocol.frames import PIECE_BYTES
from ...runner.protocol.line import Line
from ...runner.protocol.pieces import Allowance, Answer, Inbox, Number, answer_from
from .incoming import Want
from .journal_reader import JournalReader


class Transfers:
    """Answers and asks for pieces."""

    def __init__(self, reader: JournalReader, line: Line) -> None:
        self._reader = reader
        self._job_id = reader.job.id
        self._line = line
        self._sent: set[tuple[Number, int]] = set()
        self._allowance = Allowance()
        self.inbox = Inbox()
        self.inbox.attach(self._ask, is_paced=line.is_paced)

    def send_unasked(self, files: Iterable[tuple[Number, bytes]]) -> None:
        for number, content in files:
            self._sent.add((number, 0))
            file = File(kind="file", job=self._job_id, number=number)
            self._line.send(encode_command(file, content), self._job_id)

    def answer(self, want: Want) -> None:
        # Each piece goes once, or a few bytes of asking could fill our memory with answers.
        if want.offset % PIECE_BYTES or (want.number, want.offset) in self._sent:
            return
        answer = Answer(b"")  # The runner then fails the job.
        with contextlib.suppress(LookupError, OSError):
            answer = answer_from(self._reader.find_input(want.number), want.offset, want.unless)
        if answer.body or answer.same_as:
            self._sent.add((want.number, want.offset))
        piece = Input(
            kind="input",
            job=want.job,
            number=want.number,
            offset=want.offset,
            same_as=answer.same_as,
        )
        self._line.send(encode_command(piece, answer.body), want.job)

    def stop_sending(self) -> None:
        self._line.drop(self._job_id)

    def keep(self, number: int, content: bytes) -> None:
        if self._allowance.spend(len(content)):
            self.inbox.keep(number, content)

    def _ask(self, number: Number, offset: int, unless: str | None) -> None:
        read = Read(kind="read", job=self._job_id, number=number, offset=offset, unless=unless)
        self._line.send(encode_command(read))
