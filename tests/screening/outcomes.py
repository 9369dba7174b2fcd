"""Reduces a verdict to one word, and tables of cases to parameters."""

import pytest

from jupyter_junglegrid.screening import Workload, screen


def outcome(**fields):
    verdict = screen(Workload(**fields))
    assert not any(finding.is_syntax_error for finding in verdict.findings), verdict
    return "block" if verdict.blocks else "warn" if verdict.warnings else "clean"


def cases(**by_outcome):
    """Parametrize a test with `case` and `expected`, from a list of cases for each outcome."""
    pairs = [(case, expected) for expected, listed in by_outcome.items() for case in listed]
    return pytest.mark.parametrize(("case", "expected"), pairs, ids=lambda value: str(value)[:70])
