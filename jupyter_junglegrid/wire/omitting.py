"""Builds answers that leave out what is not known, as clients' schemas allow no null there."""

from collections.abc import Mapping
from typing import TypeVar, cast

from ..text.units import format_time

T = TypeVar("T")
Answer = TypeVar("Answer", bound=Mapping[str, object])


def if_known(value: T | None) -> T:
    """Mark a field that ``pruned`` drops when it is None. The type checker still sees the rest."""
    return cast("T", value)


def time_if_known(timestamp: float | None) -> str:
    return if_known(format_time(timestamp) if timestamp else None)


def pruned(answer: Answer) -> Answer:
    return cast("Answer", {name: value for name, value in answer.items() if value is not None})
