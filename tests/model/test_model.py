import pytest

from jupyter_junglegrid.errors import InvalidRequestError, NoCapacityError, error_from_json
from jupyter_junglegrid.model.lifecycles import (
    JOB_TRANSITIONS,
    MACHINE_TRANSITIONS,
    IllegalTransitionError,
    JobStep,
    MachineState,
    MachineStep,
    Phase,
    advance,
)
from jupyter_junglegrid.model.request import JobRequest
from jupyter_junglegrid.settings import Settings, parse_base_url
from jupyter_junglegrid.settings.header import names_of, pick_settings
from jupyter_junglegrid.text.units import format_duration, parse_duration


def test_every_unfinished_job_can_be_cancelled_and_ended_and_an_ended_one_stays_so():
    for phase in set(Phase) - {Phase.ENDED}:
        assert (phase, JobStep.CANCEL) in JOB_TRANSITIONS
        assert advance(JOB_TRANSITIONS, phase, JobStep.END) is Phase.ENDED
    assert {after for (before, _), after in JOB_TRANSITIONS.items() if before is Phase.ENDED} == {
        Phase.ENDED
    }


def test_a_machine_is_released_only_when_its_provider_confirms_it():
    ways_in = [key for key, after in MACHINE_TRANSITIONS.items() if after is MachineState.RELEASED]
    assert ways_in == [(MachineState.RELEASING, MachineStep.CONFIRM_GONE)]


def test_an_illegal_step_names_the_state_and_the_step():
    with pytest.raises(IllegalTransitionError, match="cannot dispatch while running"):
        advance(JOB_TRANSITIONS, Phase.RUNNING, JobStep.DISPATCH)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("10m", 600),
        ("2H", 7200),
        ("1h30m", 5400),
        ("1h 30m", 5400),
        ("1 h 10 min", 4200),
        ("2 hours", 7200),
        (" 45 ", 45),
        (".5", 0.5),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-1", "m", "30m1h", "nan", "1e9", "9" * 400, "10ms"])
def test_a_bad_duration_shows_how_to_write_one(text):
    with pytest.raises(InvalidRequestError, match="90s"):
        parse_duration(text)


def test_durations_print_in_round_units():
    printed = [format_duration(seconds) for seconds in (0.012, 1, 2.54, 61, 900, 5430)]
    assert printed == ["12 ms", "1 s", "2.5 s", "1 min 1 s", "15 min", "1 h 30 min"]


def test_a_setting_is_read_as_pasted_and_a_bad_one_is_named():
    assert (
        Settings.from_variables(
            pick_settings({"JUNGLEGRID_BOOT_TIMEOUT": '"2m"\n'}, names_of([Settings]))
        ).boot_timeout_s
        == 120
    )
    with pytest.raises(InvalidRequestError, match="JUNGLEGRID_BOOT_TIMEOUT"):
        Settings.from_variables({"JUNGLEGRID_BOOT_TIMEOUT": "soon"})


def test_an_address_loses_the_ending_that_people_leave_on():
    assert parse_base_url("https://h/junglegrid/v1/", "X") == "https://h/junglegrid"


def test_an_error_survives_the_trip_over_http():
    error = error_from_json(409, NoCapacityError("None free.").to_json())
    assert (type(error), str(error)) == (NoCapacityError, "None free.")


@pytest.mark.parametrize(
    "opening",
    ["%%time", "try:\n    import a\nexcept ImportError:\n    pass", "from a import (\n    b,\n)"],
)
def test_a_job_is_named_after_its_first_telling_line(opening):
    assert JobRequest(code=f"{opening}\nif ready:\n    fit()").title == "if ready:"
