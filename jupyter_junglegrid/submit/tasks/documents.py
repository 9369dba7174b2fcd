"""Reads a YAML file's documents and their fields, and names what is wrong with one."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from ...errors import InvalidRequestError, blaming
from ...text.pasted_yaml import count_aliases, with_plain_spaces
from ..source import read_text

# Nested merges double with each alias.
MAX_ALIASES = 30

Fields = dict[str, object]


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    """Keeps values as they were typed: plain YAML reads 1.10 as 1.1, 010 as 8 and `no` as False."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_documents(path: Path, *, with_numbers: bool = False) -> list[Fields]:
    """Return the documents that are not empty. Values stay text, unless ``with_numbers``."""
    text = with_plain_spaces(read_text(path))
    with blaming(path):
        try:
            if count_aliases(text) > MAX_ALIASES:
                raise InvalidRequestError(f"It has over {MAX_ALIASES} aliases, which is the limit.")
            documents = list(yaml.load_all(text, _Loader if with_numbers else _TextLoader))
        except yaml.MarkedYAMLError as error:
            place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
            hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
            raise InvalidRequestError(f"{place}{error.problem}.{hint}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise InvalidRequestError(f"It is not YAML that can be read: {cause}.") from None
        return [as_fields(each, "The file") for each in documents if each is not None]


def as_fields(value: object, what: str) -> Fields:
    if not isinstance(value, dict | None):
        raise InvalidRequestError(f"{what} must hold lines of the form `name: value`.")
    return {str(name): each for name, each in (value or {}).items()}


def fields_at(fields: Fields, name: str) -> Fields:
    return as_fields(fields.get(name), f"`{name}`")


def list_at(fields: Fields, name: str) -> list[object]:
    """A single value is a list of one."""
    value = fields.get(name)
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def text_at(fields: Fields, name: str) -> str:
    value = fields.get(name)
    if not isinstance(value, str | None):
        hint = f"`{name}: |` starts several lines" if name in ("setup", "run") else "give just one"
        raise InvalidRequestError(f"`{name}` must be text, not a list or a mapping; {hint}.")
    return (value or "").strip()


def match_at(
    fields: Fields, name: str, pattern: str, example: str, default: str = ""
) -> re.Match[str]:
    text = text_at(fields, name) or default
    if match := re.fullmatch(pattern, text, re.IGNORECASE):
        return match
    raise InvalidRequestError(f"`{name}` is {text[:80]!r}. Write it like `{name}: {example}`.")


def sort_out(
    fields: Fields,
    known: Collection[str],
    ignored: Collection[str] = (),
    instead: Mapping[str, str] | None = None,
) -> list[str]:
    """Return the fields that are left out, and refuse those that cannot be."""

    def suggest(name: str) -> str:
        if instead and name in instead:
            return f" ({instead[name]})"
        by_last_word = {each.rpartition(".")[2]: each for each in known}
        word = name.rpartition(".")[2].lower()
        close = difflib.get_close_matches(word, by_last_word, n=1, cutoff=0.8)
        return f" (did you mean {by_last_word[close[0]]}?)" if close else ""

    others = [name for name, value in fields.items() if name not in known and value]
    if refused := [name + suggest(name) for name in others if name not in ignored]:
        raise InvalidRequestError(f"These fields are not supported: {'; '.join(refused[:20])}.")
    return others
