"""Any order of requests and faults. For many: ``python -m tests.faults.schedules 10000``."""

import argparse
import gc
import itertools
import json
import math
import os
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import ClassVar

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from jupyter_junglegrid.model.request import JobRequest, Origin
from jupyter_junglegrid.model.security.caller import OWNER
from jupyter_junglegrid.model.sweep import Point, SweepRequest
from jupyter_junglegrid.model.variables import Variable
from jupyter_junglegrid.spool import Spool, digest_of
from tests.faults.machines import content_of
from tests.faults.promises import Judge
from tests.faults.variables import USES
from tests.faults.world import BORROWED, MAX_LIFETIME_S, World

_LONGEST_RECOVERY_S = 4 * MAX_LIFETIME_S
_BATCH = 250
_FAILURES = "FAILURES"


def _one_of_each(**choices):
    """One draw for all the choices, since drawing is much of what a schedule costs."""
    combinations = itertools.product(*choices.values())
    return st.sampled_from([dict(zip(choices, values, strict=True)) for values in combinations])


PAUSES = st.sampled_from([0, 0.15, 0.5, 1, 2, 4, 7, 25])
WORK = _one_of_each(
    target=[BORROWED, "digitalocean", f"digitalocean,{BORROWED}"],
    steps=[5, 0, 1, 10],
    writes=[[], ["checkpoint"], ["scratch"], ["checkpoint", "scratch"]],
    has_inputs=[False, True],
    outputs=[None, ["result"]],
    obeys=[True, False],
    uses=USES,
    fields=[{}, {}, {"secrets": {"KEY": "a secret"}}, {"timeout_seconds": 3}, {"budget_usd": 0.05}],
)
# Stands for the default session of a kernel that has just started, always in the same notebook.
KERNEL = "kernel"
SESSIONS = st.sampled_from([None, "one", "two"])
BREAKS = _one_of_each(
    uses=USES[::-1], saves=[False, True], then=["idle", "crash", "down", None], pause=[2, 0.3]
)
INDEXES = st.integers(0, 7)
CLOUD_FAULTS = {
    "lose an order's reply": lambda cloud: cloud.drop_reply("POST", "droplets$"),
    "lose any replies": lambda cloud: cloud.drop_reply("*", "", times=6),
    "take an order late": lambda cloud: setattr(cloud, "late_orders", 1),
    "fail": lambda cloud: cloud.fail("*", "droplets", 500, times=6),
    "limit the rate": lambda cloud: cloud.fail("*", "", 429, headers={"retry-after": 20}),
    "sell out": lambda cloud: cloud.fail("POST", "droplets$", 422, "This size is unavailable.", 4),
    "ignore deletes": lambda cloud: cloud.ignore_deletes(3),
    "hide Droplets": lambda cloud: cloud.hide_from_listings(6),
    "fail to place": lambda cloud: cloud.vanish_after_create(),
}
SET_UPS = _one_of_each(has_bucket=[True, False], has_token=[True, False])
FIRST_TROUBLE = _one_of_each(
    cloud=[None, *CLOUD_FAULTS], doubled=[0, 20], cut=[math.inf, *range(0, 24, 3)]
)


class Schedule(RuleBasedStateMachine):
    # What all the schedules of this process have come to.
    tally: ClassVar = Counter()

    def __init__(self):
        super().__init__()
        self.world = World()
        self.judge = Judge(self.world)
        self._tokens = itertools.count()
        self._has_failed = False

    # Requests

    @initialize(trouble=FIRST_TROUBLE, work=WORK, session=SESSIONS, pause=PAUSES, set_up=SET_UPS)
    def begin(self, trouble, work, session, pause, set_up=None):
        """Plan faults before the first job, or few would strike while it is handed over."""
        if set_up:
            self.world.set_up(**set_up)
        if trouble["cloud"]:
            self.upset_the_cloud(trouble["cloud"])
        self.world.network.frames_to_double = trouble["doubled"]
        self.world.network.frames_until_cut = trouble["cut"]
        self.submit(work, session, pause)

    @rule(work=WORK, session=SESSIONS, pause=PAUSES)
    def submit(self, work, session, pause):
        async def request(orchestrator):
            accepted = await orchestrator.submit(job, self.world.settings, token)
            assert self.judge.accepted.setdefault(token, accepted.id) == accepted.id

        token = f"job {next(self._tokens)}"
        job = self._describe(token, session=session, **work)
        self.world.ask(request)
        self.wait(pause)

    @rule(work=WORK, pause=st.sampled_from([4, 25, 27, 30]))
    def walk_away(self, work, pause):
        """The pauses end around the time when its Droplet is being saved."""
        self.submit(work | {"target": "digitalocean"}, "rented", pause)

    @rule(
        work=WORK,
        times=_one_of_each(awake_s=[0, 2, 9], asleep_s=[70, 120, 120, 700], step_s=[0.7, 0.7, 12]),
        goes_on=st.booleans(),
        pause=PAUSES,
    )
    def sleep_on_a_session(self, work, times, goes_on, pause):
        """The lid closes in or after a cell, and the next may come at the moment of waking."""
        self.start_a_cell(work | {"step_s": times["step_s"]}, times["awake_s"])
        self.close_the_lid(times["asleep_s"], 0)
        if goes_on:
            self.walk_away(work, 0)
        self.wait(pause)

    @rule(work=WORK, breaks=st.lists(BREAKS, min_size=2, max_size=3))
    def work_in_a_session(self, work, breaks):
        """Several cells in a row, since only a later one shows what became of a variable."""
        for each in breaks:
            self.start_a_cell(work | {"steps": 1, "uses": each["uses"]}, 2)
            if each["saves"]:
                self.save_a_session(-1, each["pause"])
            if each["then"] == "idle":
                self.wait(21)
            elif each["then"] == "crash":
                self.kill_a_runner(-1, 2)
            elif each["then"] == "down":
                self.release_a_machine(-1, each["pause"])

    @rule(work=WORK, then=st.sampled_from(["sleep", "down", "idle"]), pause=PAUSES)
    def come_back_in_a_new_kernel(self, work, then, pause):
        """A notebook's files outlast its kernel, though its default session does not."""
        work = work | {"writes": []}  # Side by side, they would write over each other's artifacts.
        self.start_a_cell(work, 2, KERNEL)
        if then == "sleep":
            self.close_the_lid(120, pause)
        elif then == "down":
            self.release_a_machine(-1, pause)
        else:
            self.wait(20 + pause)
        self.start_a_cell(work, 0, KERNEL)

    @rule(work=WORK, trials=st.integers(2, 4), pause=PAUSES)
    def submit_sweep(self, work, trials, pause):
        async def request(orchestrator):
            accepted = await orchestrator.sweeps.submit(sweep, self.world.settings, OWNER, token)
            orchestrator.wake()
            assert self.judge.accepted.setdefault(token, accepted.id) == accepted.id

        token = f"sweep {next(self._tokens)}"
        points = [Point(n, *self._spool(b"%d" % n)) for n in range(trials)]
        sweep = SweepRequest(job=self._describe(token, **work), grid={"n": points})
        self.world.ask(request)
        self.wait(pause)

    @rule(index=INDEXES, force=st.booleans(), pause=PAUSES)
    def cancel(self, index, force, pause):
        async def request(orchestrator):
            owners = orchestrator.trials, orchestrator.state.jobs
            found = [(owner, each) for owner in owners for each in owner.unfinished.values()]
            for owner, chosen in pick(found, index):
                self.judge.excused.add(chosen.id)
                owner.cancel(chosen, "Cancelled.", force=force)
            orchestrator.wake()

        self.world.ask(request)
        self.wait(pause)

    @rule(index=INDEXES, pause=PAUSES)
    def release_a_machine(self, index, pause):
        async def request(orchestrator):
            for machine in pick(orchestrator.state.machines.rented, index):
                self.judge.excused.add(machine.id)
                orchestrator.wind_down(machine.name, save_s=60)

        self.world.ask(request)
        self.wait(pause)

    @rule(index=INDEXES, pause=PAUSES)
    def save_a_session(self, index, pause):
        async def request(orchestrator):
            state = orchestrator.state
            machines = (m for m in state.machines.unreleased.values() if m.is_usable)
            for machine, key in pick([(m, key) for m in machines for key in m.holdings], index):
                orchestrator.saver.save_now(machine, key)

        self.world.ask(request)
        self.wait(pause)

    @rule(index=INDEXES, pause=PAUSES)
    def retry_a_sweep(self, index, pause):
        async def request(orchestrator):
            for _, sweep in pick(orchestrator.state.store.newest_sweeps(8), index):
                sweeps, secrets = orchestrator.sweeps, {"KEY": "a secret"}
                found = sweeps.find(sweep.id, None)
                await sweeps.retry(found, None, secrets, self.world.settings, OWNER)
                orchestrator.wake()

        self.judge.has_retried = True
        self.world.ask(request)
        self.wait(pause)

    @rule(pause=PAUSES)
    def warm_a_machine_up(self, pause):
        request = JobRequest(provider_target="digitalocean")
        self.world.ask(lambda orchestrator: orchestrator.warm_up(request, self.world.settings))
        self.wait(pause)

    # Faults

    @rule(effects=st.integers(0, 60), downtime=st.sampled_from([0.1, 3, 40]), pause=PAUSES)
    def kill_the_orchestrator(self, effects, downtime, pause):
        """Kill it now, or in the middle of whatever it does after that many writes and frames."""
        self.world.downtime_s = downtime
        self.note_outage(downtime)
        if laptop := self.world.laptop:
            laptop.effects_left = effects
            if not effects:
                laptop.kill()
        self.wait(pause)

    @rule(loses=st.sampled_from(["store", "files", "store and files"]), pause=PAUSES)
    def cut_the_power(self, loses, pause):
        world = self.world
        world.downtime_s = 20
        self.note_outage(world.downtime_s)
        if world.laptop:
            world.network.cut(is_silent=True)
            world.laptop.kill()
            world.unanswered.clear()
            self.judge.excuse_power_cut(lambda: world.disk.cut_power(world.store, loses))
        self.wait(pause)

    @rule(part=st.sampled_from(["files", "all"]), seconds=st.sampled_from([2, 45]), pause=PAUSES)
    def fill_the_disk(self, part, seconds, pause):
        self.note_outage(0)
        self.world.disk.full_for = part
        self.world.network.later(seconds, setattr, self.world.disk, "full_for", None)
        self.wait(pause)

    @rule(index=INDEXES, pause=PAUSES)
    def kill_a_runner(self, index, pause):
        for machine in pick([m for m in self.world.machines.values() if m.process], index):
            machine.process.kill()
        self.wait(pause)

    @rule(seconds=st.sampled_from([5, 100, 2 * MAX_LIFETIME_S]), pause=PAUSES)
    def close_the_lid(self, seconds, pause):
        if laptop := self.world.laptop:
            self.note_outage(seconds)
            laptop.sleep(seconds)
            self.world.network.cut(is_silent=True)
        self.wait(seconds + pause)

    @rule(frames=st.integers(0, 30), is_silent=st.booleans(), pause=PAUSES)
    def cut_a_link(self, frames, is_silent, pause):
        self.world.network.frames_until_cut, self.world.network.cut_is_silent = frames, is_silent
        self.wait(pause)

    @rule(seconds=st.sampled_from([2, 15, 150]), pause=PAUSES)
    def go_offline(self, seconds, pause):
        network = self.world.network
        self.note_outage(seconds)
        network.is_up = False
        network.cut(is_silent=False)
        network.later(seconds, setattr, network, "is_up", True)
        self.wait(pause)

    @rule(frames=st.sampled_from([0, 10, 100]), pause=PAUSES)
    def duplicate_frames(self, frames, pause):
        self.world.network.replay()
        self.world.network.frames_to_double = frames
        self.wait(pause)

    @rule(seconds=st.sampled_from([0, 15, 150]), lost_replies=st.sampled_from([0, 3]))
    def upset_the_bucket(self, seconds, lost_replies):
        bucket = self.world.bucket
        bucket.is_up, bucket.lost_replies, bucket.has_been_down = not seconds, lost_replies, True
        self.world.network.later(seconds, setattr, bucket, "is_up", True)

    @rule(fault=st.sampled_from(list(CLOUD_FAULTS)))
    def upset_the_cloud(self, fault):
        self.note_outage(60)
        CLOUD_FAULTS[fault](self.world.cloud)

    @rule(index=INDEXES, pause=PAUSES)
    def reclaim_a_droplet(self, index, pause):
        for droplet_id in pick(list(self.world.cloud.droplets), index):
            name = self.world.cloud.droplets[droplet_id].name
            self.judge.excused.add("mac_" + name.rpartition("-")[2])
            self.world.cloud.reclaim(droplet_id)
        self.wait(pause)

    def start_a_cell(self, work, pause, session="rented"):
        """The pause counts from when it runs, if that is soon."""
        runs, until = len(self.world.runs), self.world.clock.now + 30
        self.submit(work | {"target": "digitalocean"}, session, 0)
        while len(self.world.runs) == runs and self.world.clock.now < until:
            self.wait(2)
        self.wait(pause)

    def call(self, request):
        """Make a request once, and return its answer."""
        task = self.world.laptop.create_task(request(self.world.orchestrator))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        while not task.done():
            self.wait(0.5)
        return task.result()

    def note_outage(self, seconds):
        """For that long, the orchestrator may be unable to delete anything."""

    def wait(self, seconds):
        self._has_failed = True
        self.world.clock.run(seconds)
        self.judge.check_always()
        self._has_failed = False

    def settle(self):
        """Let the planned faults strike and then end, and see that all comes to a good end."""
        world = self.world
        for waited_s in range(0, _LONGEST_RECOVERY_S, 5):
            if waited_s == 60:
                world.network.heal()
                world.cloud.clear_faults()
            # As a client's requests would, this tells a new orchestrator of the bucket.
            if (
                world.orchestrator
                and world.settings
                and not any(self.judge.list_unfinished().values())
            ):
                break
            self.wait(5)
        world.laptop.effects_left = math.inf
        self.judge.check_in_the_end()
        self.tally.update(f"jobs: {j.outcome.reason}" for _, j in world.store.newest_jobs(10_000))
        self.tally.update(self.judge.seen)
        self.tally["inputs from the bucket"] += world.bucket.served.total()
        self.tally["Droplets that deleted themselves"] += len(world.self_deleted)
        self.tally.update(schedules=1, Droplets=len(world.cloud.created))

    def teardown(self):
        try:
            if not self._has_failed:
                self.settle()
        finally:
            self.world.close()

    def _describe(self, token, target, outputs, fields, session=None, **plan):
        # A notebook's kernels share one workspace, and may run side by side in it.
        inputs, plan["data"] = {}, KERNEL if session == KERNEL else token
        if plan["has_inputs"]:
            manifest = json.dumps([["data", *self._spool(content_of("data", plan["data"])), False]])
            digest, size = self._spool(content_of("given", token))
            inputs["files"] = {"data": self._spool(manifest.encode())[0]}
            inputs["variables"] = [Variable(name="given", digest=digest, size=size)]
        if session == KERNEL:
            session = f"kernel of {token}"
            inputs |= {"client_id": session, "origin": Origin(notebook="train.ipynb")}
        elif session:
            inputs["session"] = session = f"{session} on {target}"
        code = json.dumps({"token": token, "session": session, "uses": USES[0], **plan})
        return JobRequest(code=code, provider_target=target, outputs=outputs, **fields, **inputs)

    def _spool(self, content):
        digest = digest_of([content])
        Spool(self.world.home).write(digest, len(content), [content])
        return digest, len(content)


def pick(things, index):
    return [things[index % len(things)]] if things else []


def run_schedules(count, seed_number=0, kind=Schedule):
    """A failure shows its schedule as it was drawn: that is short, and shrinking takes minutes."""
    Schedule.tally.clear()
    chosen = settings(
        max_examples=count,
        stateful_step_count=12,
        deadline=None,
        database=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        phases=[Phase.generate],
    )
    run_state_machine_as_test(seed(seed_number)(lambda: kind()), settings=chosen)  # noqa: PLW0108
    return Schedule.tally


def _run_batch(count, seed_number, kind):
    """A failure ends only its batch, so that one long run can show several."""
    gc.freeze()
    try:
        return run_schedules(count, seed_number, kind)
    except Exception:
        print(f"With --seed {seed_number}:", traceback.format_exc(), flush=True)
        return Schedule.tally + Counter({_FAILURES: 1})


def main(kind=Schedule):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=1, help="of the first batch")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    sizes = [min(_BATCH, left) for left in range(arguments.count, 0, -_BATCH)]
    began_at, total = time.monotonic(), Counter()
    seeds = itertools.count(arguments.seed)
    with ProcessPoolExecutor(arguments.processes) as pool:
        for tally in pool.map(_run_batch, sizes, seeds, itertools.repeat(kind)):
            total += tally
            print(f"{total['schedules']:,} held in {time.monotonic() - began_at:.0f} s", flush=True)
    print(*(f"{count:>8,} {name}" for name, count in sorted(total.items())), sep="\n")
    if total[_FAILURES]:
        sys.exit(1)


if __name__ == "__main__":
    main()
