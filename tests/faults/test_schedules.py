"""The orchestrator, the protocol and the provider together, on a simulated clock."""

import contextlib
import itertools
import math

import pytest

from jupyter_junglegrid.model.job import Outcome
from jupyter_junglegrid.orchestrator.protocol import restoring
from jupyter_junglegrid.orchestrator.protocol.connection import Connection
from jupyter_junglegrid.orchestrator.protocol.journal_reader import JournalReader
from jupyter_junglegrid.orchestrator.sweeps.trials import Trials
from jupyter_junglegrid.providers.digitalocean import account
from jupyter_junglegrid.runner.daemon import Runner
from tests.faults.schedules import Schedule, run_schedules
from tests.faults.world import BORROWED

WORK = {
    "target": BORROWED,
    "steps": 5,
    "writes": [],
    "has_inputs": False,
    "outputs": None,
    "obeys": True,
    "fields": {},
}
WITH_CARGO = WORK | {"writes": ["checkpoint"], "has_inputs": True, "outputs": ["result"]}


@contextlib.contextmanager
def schedule(kind=Schedule):
    """Follow one schedule, which is judged as it ends."""
    followed = kind()
    try:
        yield followed
    finally:
        followed.teardown()


def reasons(followed):
    followed.settle()
    return [job.outcome.reason for _, job in followed.world.store.newest_jobs(100)]


def test_any_order_of_requests_and_faults_ends_well():
    tally = run_schedules(80)
    assert tally["jobs: completed"] > 80 and tally["Droplets"] > 30
    assert tally["saved files"] > 5 and tally["saved files that came through the bucket"]
    assert tally["restored variables"] > 5 and tally["variables whose loss was named"]


def withdraw_an_artifact(followed):
    followed.submit(WORK | {"writes": ["scratch"]}, None, pause=8)


def warm_a_machine_up_and_use_it(followed):
    followed.warm_a_machine_up(pause=5)
    followed.submit(WORK | {"target": "digitalocean", "steps": 0}, None, pause=5)


@pytest.mark.parametrize("story", [withdraw_an_artifact, warm_a_machine_up_and_use_it])
def test_the_orchestrator_is_killed_at_each_write_and_frame_in_turn(story):
    for effects in itertools.count():
        with schedule() as followed:
            victim = followed.world.laptop
            victim.effects_left = effects
            story(followed)
            victim.effects_left = math.inf
            assert reasons(followed) == ["completed"], f"killed after {effects} effects"
            if not victim.is_dead:
                break
    assert effects > 20


def test_every_frame_comes_twice():
    with schedule() as followed:
        followed.duplicate_frames(frames=10_000, pause=0)
        followed.submit(WITH_CARGO, None, pause=0)
        assert reasons(followed) == ["completed"]


def test_a_variable_that_changed_is_sent_again_by_a_client_with_no_clock():
    with schedule() as followed:
        for _ in range(2):
            followed.submit(WITH_CARGO, "one", pause=10)
        assert reasons(followed) == ["completed"] * 2


def test_old_files_are_not_pruned_from_under_a_job_that_has_just_come():
    with schedule() as followed:
        followed.wait(30.005 - followed.world.clock.now)
        followed.submit(WITH_CARGO, None, pause=0)
        assert reasons(followed) == ["completed"]


def test_a_job_that_a_power_cut_revives_still_has_its_files():
    with schedule() as followed:
        followed.go_offline(40, pause=2)
        followed.submit(WITH_CARGO, None, pause=0.2)
        followed.call(lambda orchestrator: orchestrator.state.jobs.sync_to_disk())
        followed.cancel(0, force=True, pause=32 - followed.world.clock.now)
        followed.cut_the_power("store", pause=0)
        assert "setup_failed" not in reasons(followed)


def test_a_log_that_a_power_cut_set_back_has_no_gap_after_a_silent_link():
    with schedule() as followed:
        followed.submit(WORK | {"steps": 60, "writes": ["checkpoint"]}, None, pause=8)
        followed.cut_the_power("files", pause=0)
        world = followed.world
        while not world.orchestrator or world.orchestrator.state.machines.unheard:
            followed.wait(0.02)
        world.network.cut(is_silent=True)
        state = world.orchestrator.state
        (job,) = state.jobs.unfinished.values()
        world.laptop.call_soon(state.jobs.abandon, job, Outcome("cancelled", "It was silent."))
        assert reasons(followed) == ["cancelled"]


def test_a_sweep_whose_answer_was_lost_is_found_again_while_the_cloud_is_out_of_reach():
    with schedule() as followed:
        followed.submit_sweep(WORK | {"target": "digitalocean"}, trials=2, pause=0)
        (request,) = followed.world.unanswered
        followed.wait(30)
        first = followed.judge.accepted.popitem()
        followed.go_offline(seconds=15, pause=0)
        followed.world.ask(request)
        followed.wait(10)
        assert followed.judge.accepted.popitem() == first


def test_a_parcel_is_pruned_though_the_first_client_comes_long_after_a_restart():
    with schedule() as followed:
        followed.world.set_up(has_bucket=True, has_token=False)
        work = WITH_CARGO | {"target": "digitalocean", "steps": 10}
        times = {"awake_s": 9, "asleep_s": 120, "step_s": 0.7}
        followed.sleep_on_a_session(work, times, goes_on=False, pause=0)
        followed.upset_the_bucket(seconds=400, lost_replies=0)
        followed.wait(300)
        assert followed.judge.list_unfinished()["a parcel is left behind"]
        followed.kill_the_orchestrator(effects=0, downtime=1, pause=200)


def trust_an_accepted_delete(patch):
    async def delete_droplet(api, droplet_id):
        await api.call("DELETE", f"droplets/{droplet_id}")
        return True

    patch(account, "delete_droplet", delete_droplet)


def run_a_repeated_id(patch):
    def run(runner, job_id, spec):
        runner._collected.clear()
        if job := runner.jobs.get(job_id):
            runner._spawn(runner._session_for(job, spec).run(job, spec))
        real(runner, job_id, spec)

    real = Runner.run
    patch(Runner, "run", run)


def resume_from_the_store_alone(patch):
    def begin(intake, job, state, **options):
        real(intake, job, state, **options)
        intake.offset = intake.acknowledged = intake._logged = job.journal_offset

    real = JournalReader.__init__
    patch(JournalReader, "__init__", begin)


def drop_the_last_output(patch):
    def log_outputs(intake, outputs):
        real(intake, [output for output in outputs if "step 9" not in output[0].text])

    real = JournalReader._log_outputs
    patch(JournalReader, "_log_outputs", log_outputs)


def never_follow_again(patch):
    def send(connection, command, body=b""):
        if command["kind"] != "follow":
            real(connection, command, body)

    real = Connection._send
    patch(Connection, "_send", send)


def leave_waiting_trials(patch):
    patch(Trials, "step", lambda trials: None)


def leave_a_variables_mates_behind(patch):
    def describe(value, names, takes_any):
        return real(value, names[:1], takes_any)

    real = restoring._describe
    patch(restoring, "_describe", describe)


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (trust_an_accepted_delete, "a Droplet is forgotten"),
        (run_a_repeated_id, "a job runs twice"),
        (resume_from_the_store_alone, "output was doubled"),
        (drop_the_last_output, "output is lost"),
        (never_follow_again, "a job never ends"),
        (leave_waiting_trials, "a sweep never ends"),
        (leave_a_variables_mates_behind, "a variable is lost with no word"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, plant, complaint):
    def search(seed):
        try:
            run_schedules(20, seed)
        except AssertionError as error:
            return str(error)
        return ""

    plant(monkeypatch.setattr)
    # A fault can break several promises, and a search stops at the first.
    assert any(search(seed).startswith(complaint) for seed in range(30))


def test_a_faulty_listing_on_waking_does_not_close_an_unanswered_order():
    with schedule() as followed:
        followed.upset_the_cloud("lose an order's reply")
        followed.world.cloud.hide_from_listings(None)
        followed.submit(WORK | {"target": "digitalocean"}, None, pause=0)
        while not followed.world.cloud.created:
            followed.wait(0.05)
        followed.close_the_lid(1200, pause=20)
        assert reasons(followed) == ["lifetime"]
