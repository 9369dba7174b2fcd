import json

import pytest

from jupyter_junglegrid.screening import Workload, screen
from tests.reference_data import reference_path

CASES = [
    json.loads(line) for line in reference_path("screening-cases.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_verdict_is_the_labelled_one(case):
    request = dict(case["request"])
    program = [request.pop("command")] if "command" in request else []
    command = [*program, *request.pop("args", [])]
    verdict = screen(Workload(command=command, **request))
    assert verdict.can_submit == (case["verdict"] == "allow"), (case["why"], verdict)
    assert all(finding.message and finding.fix for finding in verdict.findings)
