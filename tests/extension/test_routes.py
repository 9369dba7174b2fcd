"""The panel's routes, where a page would not show what matters about them."""

import json

import pytest

from jupyter_junglegrid.api.routes.panel import MAX_MATCHES, ROUTES
from tests.waiting import wait_until


@pytest.fixture(scope="module")
def job(shared):
    return shared.client.submit(command=["seq", "20000"]).wait()


def test_a_search_stops_at_its_limit_and_says_so(shared, job):
    answer = shared.http("GET", f"panel/jobs/{job.id}/matches?text=1").json()
    assert (len(answer["lines"]), answer["has_more"]) == (MAX_MATCHES, True)
    assert answer["lines"][:3] == [0, 9, 10]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("jobs/last/lines?count=1001", "from 1 to 1000"),
        ("jobs/last/lines?start=-1", "`start` must be"),
        (f"jobs/last/matches?text={'x' * 201}", "at most 200 characters"),
        ("jobs?status=odd", "must be one of"),
        ("jobs/nothing/log", "There is no job"),
    ],
)
def test_a_bad_request_is_told_why(shared, job, path, words):
    answer = shared.http("GET", f"panel/{path}")
    assert answer.is_client_error and words in answer.json()["message"]


@pytest.mark.parametrize(
    ("stored", "least", "most"), [(0, 0, 0), (250, 250, 250), (86_400, 290, 301)]
)
def test_readings_span_the_job_however_long_it_ran(shared, job, stored, least, most):
    lines = [json.dumps({"time": 100_000 + n, "gpus": []}) + "\n" for n in range(stored)]
    (shared.home / "jobs" / job.id / "gpus.jsonl").write_text("".join(lines) + '{"ti')
    readings = shared.http("GET", f"panel/jobs/{job.id}/readings").json()["readings"]
    times = [reading["time"] - 100_000 for reading in readings]
    assert least <= len(times) <= most and times == sorted(set(times))
    assert not stored or (times[0] == 0 and times[-1] > 0.99 * stored - 1)


def test_a_rebuilt_cell_keeps_a_live_ones_limits_and_fails_as_its_job_did(shared):
    job = shared.client.submit(command=["sh", "-c", "seq 200000; exit 3"]).wait()
    first, second = (shared.http("GET", f"panel/cells/{job.id}/outputs").json() for _ in range(2))
    status, head, gap, tail, error = first["outputs"]
    assert first == second and "Failed" in status["data"]["text/plain"] and not status["metadata"]
    assert head["text"].startswith("1\n2\n") and tail["text"].endswith("\n200000\n")
    assert "left out" in gap["text"] and "code 3" in error["evalue"]


def test_a_rebuilt_cell_shows_the_question_that_its_job_waits_at(shared):
    request = {"code": "input('Name? ')", "accepts_input": True}
    job = shared.client.job(shared.http("POST", "jobs", json=request).json()["id"])

    def last_text():
        outputs = shared.http("GET", f"panel/cells/{job.id}/outputs").json()["outputs"]
        return outputs[-1].get("text", "")

    assert "the job is still waiting" in wait_until(last_text) and "Name?" in last_text()
    job.cancel()
    assert job.wait().status == "cancelled" and "still waiting" not in last_text()


def test_a_background_cell_keeps_the_last_figures_and_takes_none_for_markup(shared):
    code = "for text in ['AAAA'] * 7 + ['\"><b>']: display({'image/png': text}, raw=True)"
    path = f"panel/cells/{shared.client.submit(code).wait().id}/outputs?background=true"
    (status,) = shared.http("GET", path).json()["outputs"]
    page = status["data"]["text/html"]
    assert (page.count("<img"), "<b>" in page, "1 earlier figure" in page) == (6, False, True)


def test_no_api_key_opens_them(shared, job):
    key = shared.http("POST", "keys", json={"name": "ci", "targets": ["local"]}).json()["key"]
    for route in ROUTES:
        assert shared.http("GET", route.replace("{}", job.id), token=key).status_code == 403
