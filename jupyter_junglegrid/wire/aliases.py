"""The many ways in which clients spell a job, brought to the one that JobRequest has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ..errors import InvalidRequestError
from ..model.documents import convert, parse_document
from ..model.request import Amount, JobRequest
from ..model.security.callbacks import Callback
from ..model.sweep import SweepRequest

Priority = Literal["low", "balanced", "high"]


class Hints(Struct):
    """Fields that are checked, though a job does not keep them."""

    # The higher of the two stands in for a missing optimize_for.
    cost_priority: Priority = "balanced"
    latency_priority: Priority = "balanced"
    gpu_class: Literal["consumer", "datacenter"] | None = None
    model_size_gb: Amount | None = None
    batch_size: Amount | None = None


class Submission(NamedTuple):
    """A job's request, and its callback if it has one."""

    request: JobRequest
    callback: Callback | None


# Other names for a field.
ALIASES = {
    "env": "environment",
    "gpu_required": "requires_gpu",
    "model_size": "model_size_gb",
    "routing_mode": "optimize_for",
    "script_file": "script_files",
    "webhook_url": "callback_url",
    "workload": "workload_type",
}
# Objects whose fields count as the request's own, and the names that differ inside each.
GROUPS: Mapping[str, Mapping[str, str]] = {
    "constraints": {},
    "resources": {"gpu": "requires_gpu"},
    "callback": {
        "url": "callback_url",
        "auth_token": "callback_auth_token",
        "metadata": "callback_metadata",
    },
}
# Each word that a field may hold, and its other spellings.
WORDS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "workload_type": {
        **dict.fromkeys(("inference", "training", "batch"), ()),
        "fine-tuning": ("finetune",),
        "embedding": ("embeddings",),
    },
    "optimize_for": {
        "balanced": (),
        "cost": ("cheap", "cheapest", "price"),
        "speed": ("fast", "fastest", "latency", "performance"),
    },
    "execution_mode": {"vm_script": (), "container": ()},
    "region_mode": {"prefer": (), "strict": ()},
    "gpu_class": {"consumer": (), "datacenter": ("datacentre",)},
    "cost_priority": {"low": (), "balanced": (), "high": ()},
    "latency_priority": {"low": (), "balanced": (), "high": ()},
}
_RANKS = {"low": 0, "balanced": 1, "high": 2}


def _if_text(clean: Callable[[str], object]) -> Callable[[Any], Any]:
    return lambda value: clean(value) if isinstance(value, str) else value


def _as_ids(value: Any) -> list[Any]:
    entries = value if isinstance(value, list) else [value]
    return [entry.get("input_id", entry) if isinstance(entry, dict) else entry for entry in entries]


# A value of the wrong type passes through these, to be refused by name when it is converted.
_CLEANERS: Mapping[str, Callable[[Any], Any]] = {
    **dict.fromkeys(
        ("gpu_vendor", "runtime", "framework", "region_preference"),
        _if_text(lambda text: text.strip().lower()),
    ),
    **dict.fromkeys(
        ("image", "gpu_type", "callback_url", "callback_auth_token"), _if_text(str.strip)
    ),
    **dict.fromkeys(("expected_artifacts", "avoid_gpu_families"), _if_text(lambda text: [text])),
    **dict.fromkeys(("input_files", "script_files"), _as_ids),
    "requirements": _if_text(str.splitlines),
}
_REQUEST_FIELDS = frozenset(JobRequest.__struct_fields__)
_KNOWN_FIELDS = _REQUEST_FIELDS | {*Callback.__struct_fields__, *Hints.__struct_fields__}
# These need no work, and most cells send no others.
_PLAIN_FIELDS = _REQUEST_FIELDS - {*WORDS, *_CLEANERS}


def read_submission(body: bytes) -> Submission:
    """Read the body of a submit or an estimate."""
    fields = parse_document(body)
    spellings: dict[str, str] = {}
    if not fields.keys() <= _PLAIN_FIELDS or "" in fields.values():
        fields, spellings = _normalise(fields)
    callback = convert(fields, Callback, spellings) if "callback_url" in fields else None
    return Submission(convert(fields, JobRequest, spellings), callback)


def read_sweep(body: bytes) -> SweepRequest:
    """Read the body of a sweep, whose ``job`` may be spelled as any other job."""
    document = parse_document(body)
    if isinstance(job := document.get("job"), dict):
        document["job"] = fields = _normalise(job)[0]
        for name in ("callback_url", "input_files", "script_files"):
            if fields.get(name):
                raise InvalidRequestError(
                    f"A sweep takes no `{name}`. Submit single jobs for that."
                )
    return convert(document, SweepRequest)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[- ]", "_", name.strip()).lower()


def _normalise(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the fields by their own names, and how the client spelled each name."""
    fields: dict[str, Any] = {}
    spellings: dict[str, str] = {}
    for field, spelling, sent in _flatten(document):
        # Forms send "" for what was left blank. An empty cell is still a cell, though.
        if field not in _KNOWN_FIELDS or sent is None or (sent == "" and field != "code"):
            continue
        value = _CLEANERS[field](sent) if field in _CLEANERS else sent
        if field in WORDS:
            value = _choose_word(value, WORDS[field], spelling)
        if field in fields:
            value = _merge(fields[field], value, field, f"`{spellings[field]}` and `{spelling}`")
        fields[field], spellings[field] = value, spelling
    hints = convert(fields, Hints, spellings)
    if lead := _RANKS[hints.cost_priority] - _RANKS[hints.latency_priority]:
        fields.setdefault("optimize_for", "cost" if lead > 0 else "speed")
    return fields, spellings


def _flatten(document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield each field's own name, the client's name for it, and its value."""
    for spelling, value in document.items():
        name = _snake_case(spelling)
        if name not in GROUPS:
            yield ALIASES.get(name, name), spelling, value
        elif isinstance(value, dict):
            for inner_spelling, inner_value in value.items():
                inner = _snake_case(inner_spelling)
                field = GROUPS[name].get(inner) or ALIASES.get(inner, inner)
                yield field, f"{spelling}.{inner_spelling}", inner_value
        elif value not in (None, ""):
            raise InvalidRequestError(
                f"`{spelling}` must be a JSON object. Put its fields in {{}}."
            )


def _choose_word(value: Any, words: Mapping[str, tuple[str, ...]], spelling: str) -> str:
    def letters(text: str) -> str:
        return re.sub(r"[-_\s]", "", text).lower()

    sent = letters(value) if isinstance(value, str) else None
    for word, others in words.items():
        if sent in (letters(word), *others):
            return word
    raise InvalidRequestError(f"`{spelling}` must be one of: {', '.join(words)}.")


def _merge(first: Any, second: Any, field: str, both_names: str) -> Any:
    if first == second:
        return first
    if field == "script_files":
        return first + second
    if isinstance(first, dict) and isinstance(second, dict) and first | second == second | first:
        return first | second
    raise InvalidRequestError(f"{both_names} mean the same, but differ. Send only one of them.")
