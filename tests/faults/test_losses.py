"""Slow lines, full disks, power cuts, damage and wrong clocks lose no work and forget no bill."""

import json

import pytest

from jupyter_junglegrid.orchestrator.state.damage import explain_damage
from jupyter_junglegrid.orchestrator.state.jobs import NO_ROOM_NOTICE
from jupyter_junglegrid.spool import Spool
from tests.faults.machines import content_of
from tests.faults.schedules import KERNEL
from tests.faults.test_schedules import WITH_CARGO, WORK, reasons, schedule
from tests.faults.world import BORROWED

RENTED = "digitalocean"
LONG = WORK | {"steps": 150, "writes": ["checkpoint"]}
HOUR_S, YEAR_S = 3600, 365 * 86_400


def newest_job(followed):
    return followed.world.store.newest_jobs(1)[0][1]


def wait_for(followed, condition):
    for _ in range(2000):
        if condition():
            return
        followed.wait(0.25)
    pytest.fail("It never happened.")


def take_down_while_a_model_arrives(followed, target, frame_s):
    followed.submit(WORK | {"target": target, "steps": 1, "writes": ["model"]}, "s", pause=0.5)
    wait_for(followed, lambda: newest_job(followed).phase == "collecting")
    followed.world.network.frame_s = frame_s
    machine_id, began_at = newest_job(followed).machine_id, followed.world.clock.now
    followed.world.laptop.call_soon(followed.world.orchestrator.wind_down, machine_id)
    followed.world.has_borrowed_one = target != BORROWED
    for _ in range(200):
        followed.wait(5)
        if (machine := followed.world.store.machine(machine_id)).state == "released":
            break
    followed.world.network.frame_s = 0
    if target == BORROWED:
        followed.world.machines[BORROWED].destroy()
    return machine, followed.world.clock.now - began_at


@pytest.mark.parametrize("target", [BORROWED, RENTED])
def test_down_waits_while_results_arrive(target):
    with schedule() as followed:
        machine, took_s = take_down_while_a_model_arrives(followed, target, frame_s=2)
        assert (machine.state, machine.losses) == ("released", []) and took_s > 150
        assert newest_job(followed).status == "completed"


def test_the_lifetime_ends_the_wait_and_the_loss_is_named():
    with schedule() as followed:
        machine, took_s = take_down_while_a_model_arrives(followed, RENTED, frame_s=10)
        followed.judge.excused.add(machine.id)
        (loss,) = machine.losses
        assert "artifacts/model (18." in loss and loss in str(newest_job(followed).events)
        assert 550 < took_s < 610


@pytest.mark.parametrize("session", ["named", KERNEL])
def test_a_cell_waits_for_a_late_save_though_another_machine_came_and_went_meanwhile(session):
    def take_down_the_newest():
        machine_id = newest_job(followed).machine_id
        followed.judge.excused.add(machine_id)
        world.laptop.call_soon(lambda: world.orchestrator.wind_down(machine_id, save_s=120))
        followed.wait(1)

    with schedule() as followed:
        world, work = followed.world, WORK | {"target": RENTED, "steps": 1, "writes": ["scratch"]}
        followed.start_a_cell(work, 3, session)
        machine = [*world.machines.values()][-1]
        machine.is_reachable = False
        world.network.later(40, setattr, machine, "is_reachable", True)
        world.network.cut(is_silent=False)
        followed.wait(2)
        take_down_the_newest()
        followed.submit(work, session, pause=2)
        take_down_the_newest()
        followed.submit(work, session, pause=0)
        followed.settle()
        first, last = world.runs
        assert first.job_id in last.found


def test_a_new_kernel_on_another_machine_is_told_where_its_notebooks_files_are():
    with schedule() as followed:
        work = WORK | {"steps": 1}
        followed.start_a_cell(work, 2, KERNEL)
        first = newest_job(followed)
        followed.start_a_cell(work | {"fields": {"gpu_type": "MI325X"}}, 2, KERNEL)
        assert newest_job(followed).machine_id != first.machine_id
        assert f"`junglegrid down {first.machine_name}`" in str(newest_job(followed).events)


@pytest.mark.parametrize("part", ["files", "all"])
@pytest.mark.parametrize("steps", [1, 400], ids=["finished", "running"])
def test_a_full_disk_pauses_collecting_until_there_is_room(part, steps):
    with schedule() as followed:
        followed.submit(WITH_CARGO | {"target": RENTED, "steps": steps}, None, pause=0)
        wait_for(followed, lambda: followed.world.runs)
        followed.fill_the_disk(part, seconds=200, pause=190)
        (job,) = followed.world.orchestrator.state.jobs.unfinished.values()
        assert job.status_message == NO_ROOM_NOTICE and followed.world.cloud.droplets
        assert reasons(followed) == ["completed"]


@pytest.mark.parametrize("loses", ["store", "files", "store and files"])
@pytest.mark.parametrize("after_s", [0.3, 2, 4.2])
def test_a_power_cut_loses_nothing_of_a_job_that_has_begun(loses, after_s):
    with schedule() as followed:
        followed.submit(WORK | {"writes": ["checkpoint"]}, None, pause=after_s)
        followed.cut_the_power(loses, pause=0)
        assert reasons(followed) == ["completed"]
        assert newest_job(followed).is_adopted == ("store" in loses and after_s < 1)


def test_a_power_cut_after_a_lifetime_loses_nothing_of_a_job_that_the_store_has_as_waiting():
    with schedule() as followed:
        world = followed.world
        followed.submit(WORK | {"target": "digitalocean", "writes": ["checkpoint"]}, None, pause=0)
        while not world.runs:
            followed.wait(0.05)
        world.laptop.sleep(700)
        world.network.cut(is_silent=True)
        followed.wait(699)
        followed.cut_the_power("store", pause=0)
        assert newest_job(followed).runner_started_at is None
        assert reasons(followed) == ["completed"]


def overwrite(path):
    path.write_bytes(b"not a database " * 100)


def zero_a_page(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))


def garble_the_machines_record(path):
    path.write_bytes(path.read_bytes().replace(b'"provider":"digital', b'"provider"?"digital'))


def empty(path):
    path.write_bytes(b"")


@pytest.mark.parametrize("harm", [overwrite, zero_a_page, garble_the_machines_record, empty])
def test_a_machine_and_its_job_outlast_the_store(harm):
    with schedule() as followed:
        world = followed.world
        followed.submit(LONG | {"target": RENTED}, None, pause=20)
        world.has_borrowed_one, world.downtime_s = False, 1
        world.laptop.kill()
        world.store.close()
        harm(world.home / "store.sqlite")
        world.clock.run(2)
        world.open_store()
        followed.judge = type(followed.judge)(world)
        assert len(explain_damage(world.home)) == (harm is not empty)
        assert reasons(followed) == ["completed"]
        assert world.orchestrator.ledger.charges[0].cost_usd > 0.2


def test_a_lease_with_no_record_is_kept_until_its_droplet_is_gone():
    with schedule() as followed:
        world = followed.world
        followed.warm_a_machine_up(pause=10)
        world.laptop.kill()
        world.store._db.execute(
            "DELETE FROM machines WHERE id NOT IN (SELECT min(id) FROM machines"
            " WHERE instr(document, 'borrowed'))"
        )
        # As the released version wrote it, with the only token that can delete the Droplet.
        (lease,) = world.home.glob("leases/*")
        lease.write_text(json.dumps({"settings": json.loads(lease.read_text())["settings"]}))
        world.cloud.token = ""
        world.cloud.ignore_deletes(None)
        world.clock.run(60)
        assert lease.exists() and world.orchestrator.orphans.unconfirmed
        world.cloud.clear_faults()
        world.clock.run(30)
        assert not (lease.exists() or world.cloud.droplets)


@pytest.mark.parametrize("change_s", [-HOUR_S, YEAR_S])
def test_a_changed_clock_moves_no_deadline_and_deletes_no_history(change_s):
    with schedule() as followed:
        world = followed.world
        followed.submit(WORK | {"target": RENTED}, "s", pause=15)
        assert newest_job(followed).has_ended
        world.clock.epoch += change_s
        followed.wait(5)
        assert world.cloud.droplets
        followed.wait(20)
        assert not world.cloud.droplets
        followed.submit(WORK, None, pause=700)
        assert reasons(followed) == ["completed"] * 2
        assert world.orchestrator.ledger.charges[0].cost_usd == pytest.approx(0.216, abs=0.001)


def test_an_input_that_is_damaged_while_its_job_waits_is_never_given_to_it():
    with schedule() as followed:
        followed.submit(WITH_CARGO | {"target": RENTED}, None, pause=1)
        blob = Spool(followed.world.home).folder / followed._spool(content_of("data", "job 0"))[0]
        blob.write_bytes(bytes(blob.stat().st_size))
        followed.wait(30)
        job = newest_job(followed)
        assert "was damaged" in job.status_message and not (blob.exists() or followed.world.runs)
        followed.world.store.delete_job(job)
        followed.judge.accepted.clear()
