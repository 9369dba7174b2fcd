"""The routes for answers to prompts, for widgets and for Tab. Nothing that passes is stored."""

from __future__ import annotations

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from ...model.request import MAX_CODE_CHARS
from ...model.security.keys import Scope
from ...runner.protocol.door_messages import Answer, Door, Question, Reply
from .doors import DoorHandler, StreamHandler, read_answer
from .handler import Handler


class InputRequest(Struct):
    """The answer to a job's prompt. With none, it says that the user is still being asked."""

    number: Annotated[int, Meta(ge=0, lt=1 << 62)]
    text: Annotated[str, Meta(max_length=MAX_CODE_CHARS)] | None = None
    is_at_end: bool = False


class InputHandler(DoorHandler):
    """Answers a job's ``input()``."""

    scopes: ClassVar = {"POST": Scope.WRITE}

    async def post(self, reference: str) -> None:
        job, request = self.find_job(reference), self.read_body(InputRequest)
        answer: Answer | None = {} if request.is_at_end else None
        if request.text is not None:
            answer = {"text": request.text}
        machine, was_waiting = self.state.machines.unreleased.get(job.machine_id), False
        if machine and not job.has_ended:
            door: Door = {
                "kind": "answer",
                "job": job.id,
                "number": request.number,
                "answer": answer,
            }
            place = self.orchestrator.places.of_job(job, machine)
            was_waiting = await self.knock(place, door) is not None
        self.answer({"was_waiting": was_waiting})


class QuestionHandler(DoorHandler):
    """Completes or inspects code in a session that is idle and in reach."""

    async def post(self) -> None:
        door: Door = {"kind": "question", "question": self.read_body(Question)}
        frame = await self.knock(self.find_place(), door, wait_s=0)
        reply = read_answer(frame, Reply) if frame and frame.body != b"null" else None
        self.answer(reply or {"completions": [], "help": ""})


class WidgetsHandler(StreamHandler):
    """The widgets of the process that a job ran in, as a WebSocket."""

    by_hand = "widget"

    def choose_door(self) -> Door:
        version = self.read_number("version", 0, 1 << 53) or 0
        worker = self.place.job.worker_id if self.place.job else None
        return {"kind": "widgets", "worker": worker, "version": version}


ROUTES: dict[str, type[Handler]] = {
    "jobs/{}/input": InputHandler,
    "workspace/question": QuestionHandler,
    "workspace/widgets": WidgetsHandler,
}
