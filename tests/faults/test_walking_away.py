"""Stories of a laptop that sleeps while its Droplet has a bucket, on a simulated clock."""

import asyncio
import contextlib
import json
import shutil
from pathlib import Path

import pytest

from jupyter_junglegrid.orchestrator.logs.files import JobFiles
from jupyter_junglegrid.orchestrator.state.saves import Saves
from jupyter_junglegrid.runner.left_alone import LeftAlone
from tests.faults.machines import content_of
from tests.faults.schedules import KERNEL, Schedule
from tests.faults.test_schedules import WITH_CARGO, reasons, schedule
from tests.faults.world import MAX_LIFETIME_S

RENTED = WITH_CARGO | {"target": "digitalocean"}


@pytest.fixture
def followed():
    with schedule() as followed:
        followed.world.set_up(has_bucket=True, has_token=True)
        yield followed


def close_the_lid(followed, seconds, *, until=None):
    """Return just before the laptop wakes, or as soon as a condition holds."""
    world, wakes_at = followed.world, followed.world.clock.now + seconds
    world.laptop.sleep(seconds)
    world.network.cut(is_silent=True)
    while world.clock.now < wakes_at - 1 and not (until and until()):
        followed.wait(1)


def first_job(followed):
    return followed.world.store.newest_jobs(100)[-1][1]


def machine_of(followed):
    return followed.world.store.machine(first_job(followed).machine_id)


def index_key(followed):
    return next((key for key in followed.world.bucket.objects if key.endswith("/index")), None)


def test_the_bill_ends_at_the_idle_time_and_the_next_cell_has_everything(followed):
    followed.start_a_cell(RENTED | {"steps": 10}, pause=0)
    close_the_lid(followed, 2 * MAX_LIFETIME_S)
    (bill,) = followed.world.cloud.bills.values()
    assert bill.end - bill.start < 120
    followed.wait(1)
    followed.walk_away(RENTED, pause=0)
    assert reasons(followed) == ["completed"] * 2
    assert first_job(followed).id in followed.world.runs[1].found
    # A third machine takes the saved files from where they were put for the second.
    followed.walk_away(RENTED, pause=0)
    assert reasons(followed) == ["completed"] * 3
    bucket = followed.world.bucket
    assert max(bucket.served.values()) == 2 and max(bucket.uploaded.values()) == 1


def test_with_no_bucket_a_large_file_waits_through_one_machine_and_a_restart_of_the_next():
    with schedule() as followed:
        for _ in range(2):
            followed.walk_away(RENTED | {"writes": []}, pause=0)
            assert {*reasons(followed)} == {"completed"}
        followed.start_a_cell(RENTED | {"writes": [], "steps": 0}, pause=2)
        followed.world.machines[[*followed.world.machines][-1]].process.kill()
        followed.wait(5)
        followed.walk_away(RENTED | {"writes": ["scratch"]}, pause=0)
        assert reasons(followed)[0] == "completed"
        first, *_, last = followed.world.runs
        assert f"{first.job_id}.pt" in last.waiting and last.has_read_waiting
        assert len(followed.world.cloud.created) == 3


def test_a_job_that_outlasts_its_machine_is_stopped_in_time_to_leave_its_work(followed):
    followed.start_a_cell(RENTED | {"steps": 10_000}, pause=0)
    close_the_lid(followed, 2 * MAX_LIFETIME_S)
    assert reasons(followed) == ["lifetime"]
    job, (run,) = first_job(followed), followed.world.runs
    (artifact,) = followed.world.store.artifacts(job.id)
    stored = JobFiles(followed.world.home, job.id).artifact(artifact.number).read_bytes()
    assert job.journal_is_complete and stored == run.artifacts["checkpoint"]
    assert "Saved 1 variable and" in machine_of(followed).release_reason


def test_a_spot_machine_that_is_taken_leaves_a_recent_checkpoint(followed):
    followed.start_a_cell(RENTED | {"steps": 10_000}, pause=0)
    clock = followed.world.clock
    close_the_lid(followed, 400, until=lambda: clock.now > 300)
    followed.reclaim_a_droplet(0, pause=0)
    assert reasons(followed) == ["machine_lost"]
    job = first_job(followed)
    (artifact,) = followed.world.store.artifacts(job.id)
    stored = JobFiles(followed.world.home, job.id).artifact(artifact.number).read_bytes()
    assert stored in [content_of(step, job.id) for step in range(300, 430)]


def test_a_job_recovers_from_the_checkpoint_in_the_bucket():
    followed = Schedule()
    with contextlib.closing(followed.world) as world:
        world.set_up(has_bucket=True, has_token=False)
        followed.start_a_cell(RENTED | {"step_s": 60, "fields": {"recover": 1}}, pause=0)
        close_the_lid(followed, 120)
        followed.reclaim_a_droplet(0, pause=0)
        world.clock.run(60)  # With no judge, for whom a second run is a fault.
        job = first_job(followed)
        assert (job.attempt, job.status) == (1, "running")
        assert Saves(world.home).get(job.save_key, None).files.keys() == {"artifacts/checkpoint"}
        assert job.restores


def test_a_job_whose_start_a_power_cut_took_does_not_run_again_elsewhere(followed):
    world = followed.world
    followed.start_a_cell(RENTED | {"steps": 10}, pause=0)
    followed.walk_away(RENTED | {"step_s": 2}, pause=1)
    followed.call(lambda orchestrator: orchestrator.state.jobs.sync_to_disk())
    while len(world.runs) < 2:
        followed.wait(0.1)
    followed.cut_the_power("store", pause=0)
    assert world.store.job(world.runs[1].job_id).status == "queued"
    world.network.is_up = False
    followed.wait(200)
    world.network.is_up = True
    assert reasons(followed) == ["completed"] * 2 and len(world.cloud.created) == 1


def test_a_save_is_whole_though_its_collection_is_cut_short(followed):
    def is_arriving():
        jobs = followed.world.store.unfinished_jobs()
        return any(job.is_save and job.has_saved for job in jobs)

    followed.start_a_cell(RENTED, pause=0)
    close_the_lid(followed, 200)
    while not is_arriving():
        followed.wait(0.005)
    followed.go_offline(15, pause=0)
    assert reasons(followed) == ["completed"] and not machine_of(followed).losses


def test_a_save_from_an_earlier_sleep_is_not_taken_for_the_newest(followed):
    followed.world.set_up(has_bucket=True, has_token=False)
    followed.world.client_variables["JUNGLEGRID_IDLE_TIMEOUT"] = "5m"
    followed.start_a_cell(RENTED, pause=8)
    followed.close_the_lid(120, pause=5)
    assert json.loads(followed.world.bucket.objects[index_key(followed)])["saves"]
    followed.start_a_cell(RENTED, pause=8)
    followed.reclaim_a_droplet(0, pause=0)
    assert reasons(followed) == ["completed"] * 2
    assert "Nothing of a session" in machine_of(followed).losses[0]


def test_a_home_that_is_put_back_from_a_copy_finds_its_parcel(followed):
    followed.start_a_cell(RENTED | {"steps": 10}, pause=0)
    close_the_lid(followed, 200)
    seed = followed.world.home / "bucket/installation"
    Path(shutil.copy(seed, seed.with_name("copy"))).replace(seed)
    followed.wait(60)
    assert first_job(followed).status == "completed" and not machine_of(followed).losses
    followed.world.bucket.objects.clear()  # Under the old name, they are not ours to prune.


def test_a_workspace_is_saved_though_the_store_was_lost():
    with schedule() as followed:
        world = followed.world
        followed.start_a_cell(RENTED | {"steps": 60}, pause=5)
        key = first_job(followed).save_key
        world.has_borrowed_one, world.downtime_s = False, 1
        world.laptop.kill()
        world.store.close()
        (world.home / "store.sqlite").write_bytes(b"")
        world.clock.run(2)
        world.open_store()
        followed.judge = type(followed.judge)(world)
        assert reasons(followed) == ["completed"]
        assert world.runs[0].job_id in Saves(world.home).get(key, None).files


def test_a_machine_keeps_its_results_while_the_bucket_refuses_them(followed):
    followed.start_a_cell(RENTED | {"steps": 10}, pause=0)
    followed.upset_the_bucket(400, lost_replies=0)
    close_the_lid(followed, 300)
    assert followed.world.cloud.droplets
    assert reasons(followed) == ["completed"]


@pytest.mark.parametrize("gives_up", [False, True])
def test_work_waits_in_a_bucket_that_is_out_of_reach(followed, gives_up):
    async def forget(orchestrator):
        orchestrator.wind_down(machine_of(followed).name, forget=True)

    followed.start_a_cell(RENTED | {"steps": 10}, pause=0)
    close_the_lid(followed, 200)
    followed.upset_the_bucket(500, lost_replies=0)
    followed.wait(5)
    followed.walk_away(RENTED, pause=400)
    assert not followed.world.cloud.droplets, "the next cell's machine bills while it waits"
    rental = machine_of(followed).rental
    assert rental.released_at and "down --forget" in rental.status_message
    if gives_up:
        followed.judge.excused.add(machine_of(followed).id)
        followed.call(forget)
    assert reasons(followed) == ["completed", "machine_lost" if gives_up else "completed"]


def test_a_new_kernel_waits_for_the_files_that_its_notebook_left_in_the_bucket(followed):
    followed.start_a_cell(RENTED | {"steps": 10}, 0, KERNEL)
    close_the_lid(followed, 200)
    followed.upset_the_bucket(100, lost_replies=0)
    followed.wait(5)
    followed.submit(RENTED, KERNEL, pause=80)
    assert not followed.world.cloud.droplets, "the next cell's machine bills while it waits"
    assert reasons(followed) == ["completed"] * 2
    first, second = followed.world.runs
    assert first.job_id in second.found


@pytest.mark.parametrize("harm", ["index", "missing slots", "checkpoint"])
def test_a_parcel_that_is_damaged_is_named_and_never_passed_off(followed, harm):
    followed.start_a_cell(RENTED | {"steps": 10}, pause=0)
    close_the_lid(followed, 200)
    objects = followed.world.bucket.objects
    for key in [key for key in objects if "/parcels/" in key]:
        if harm == "checkpoint":
            objects[key] = objects[key].replace(b"8 of job", b"9 of job")
        elif key.endswith("/index") == (harm == "index"):
            objects[key] = b"[" * (harm == "index")
    followed.judge.excused.add(machine_of(followed).id)
    assert reasons(followed) == ["artifact_lost" if harm == "checkpoint" else "machine_lost"]
    told = " ".join(event.message for event in first_job(followed).events)
    assert ("checksum does not match" if harm == "checkpoint" else "Lost with") in told


def test_a_bucket_that_does_not_work_costs_only_a_warning(followed):
    followed.upset_the_bucket(10_000, lost_replies=0)
    followed.walk_away(RENTED, pause=0)
    assert reasons(followed) == ["completed"]
    told = " ".join(event.message for event in first_job(followed).events)
    assert "cannot leave its work in the bucket" in told and "straight to the machine" in told


def test_a_job_that_finished_within_its_budget_while_we_slept_keeps_its_results(followed):
    followed.warm_a_machine_up(pause=15)
    followed.world.bucket.is_up = False
    followed.start_a_cell(RENTED | {"fields": {"budget_usd": 0.05}}, pause=0)
    followed.close_the_lid(120, pause=0)
    followed.go_offline(30, pause=0)
    followed.world.bucket.is_up = True
    assert reasons(followed) == ["completed"]


def test_a_droplet_that_deletes_itself_too_soon_is_caught(monkeypatch):
    monkeypatch.setattr(LeftAlone, "_holds_work", lambda *_: False)
    monkeypatch.setattr(LeftAlone, "_save_all", lambda *_: asyncio.sleep(600))
    with pytest.raises(AssertionError, match="a file is lost"), schedule() as followed:  # noqa: PT012
        followed.world.set_up(has_bucket=True, has_token=True)
        followed.start_a_cell(RENTED, pause=8)
        close_the_lid(followed, 200)
