"""Schedules under a budget. For many: ``python -m tests.faults.budgets 10000``."""

import itertools

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from jupyter_junglegrid.model.cluster import ClusterRequest
from jupyter_junglegrid.model.request import JobRequest
from jupyter_junglegrid.model.security.caller import Caller
from jupyter_junglegrid.model.spending import next_midnight
from tests.faults import schedules
from tests.faults.processes import EPOCH
from tests.faults.schedules import FIRST_TROUBLE, INDEXES, PAUSES, SESSIONS, WORK, Schedule, pick

# After any time away, the orchestrator has to link again before it collects and deletes.
_RECOVERY_S = 120
_BRIEF_S = 15


class BudgetSchedule(Schedule):
    """Judged by the cloud's own bills. Only time in which nothing could be deleted is excused."""

    def __init__(self):
        super().__init__()
        self._period, self._limit_usd = "total", 0
        self._excused_s = 0
        self._is_undisturbed = True

    @initialize(
        budget=st.tuples(st.sampled_from(["daily", "total"]), st.sampled_from([0.6, 0.9, 1.4])),
        trouble=st.none() | FIRST_TROUBLE,
        work=WORK,
        session=SESSIONS,
        pause=PAUSES,
    )
    def begin(self, budget, trouble, work, session, pause):
        self.set_budget(*budget)
        self.rent_from_another_kernel(is_kept=True, pause=0)
        if trouble:
            super().begin(trouble, work, session, pause)

    def set_budget(self, period, limit_usd, midnight_s=400):
        """By default, midnight falls within the life of the first machine."""

        async def request(orchestrator):
            orchestrator.resolver.store({f"JUNGLEGRID_{period.upper()}_BUDGET": str(limit_usd)}, {})

        self._period, self._limit_usd = period, limit_usd
        self.world.clock.epoch = next_midnight(EPOCH) - midnight_s
        self.world.ask(request)
        self.wait(0.1)

    @rule(index=INDEXES, seconds=st.sampled_from([60, 300]), pause=PAUSES)
    def keep_a_machine(self, index, seconds, pause):
        async def request(orchestrator):
            for machine in pick(orchestrator.state.machines.rented, index):
                await orchestrator.extend(machine.name, seconds, self.world.settings)

        self.world.ask(request)
        self.wait(pause)

    @rule(is_kept=st.booleans(), pause=PAUSES)
    def rent_from_another_kernel(self, is_kept, pause):
        async def request(orchestrator):
            own = JobRequest(provider_target="digitalocean", own_machine=True)
            await orchestrator.warm_up(own, orchestrator.resolver.resolve(variables))

        variables = {"JUNGLEGRID_IDLE_TIMEOUT": "1h", "JUNGLEGRID_MAX_LIFETIME": "15m"}
        variables = variables if is_kept else {}
        self.world.ask(request)
        self.wait(pause)

    @rule(work=WORK, pause=PAUSES)
    def submit_with_a_key(self, work, pause):
        caller, token = Caller("key_1", ("digitalocean",)), f"job {next(self._tokens)}"
        job = self._describe(token, **work | {"target": "digitalocean", "has_inputs": False})
        self.world.ask(lambda it: it.submit(job, self.world.settings, token, caller=caller))
        self.wait(pause)

    @rule(lifetime=st.sampled_from([200, 900]), pause=PAUSES)
    def order_a_cluster(self, lifetime, pause):
        request = ClusterRequest(lifetime_seconds=lifetime)
        self.world.ask(lambda it: it.order_cluster(request, self.world.settings))
        self.wait(pause)

    def note_outage(self, seconds):
        self._is_undisturbed = False
        self._excused_s += seconds + _RECOVERY_S if seconds > _BRIEF_S else 0

    def settle(self):
        super().settle()
        world = self.world
        # A second Droplet from an order whose answer was lost is deleted on sight.
        made = {b.name: b for b in reversed(world.cloud.bills.values()) if b.minimum_s}
        bills = [*made.values(), *(b for b in world.cloud.bills.values() if not b.minimum_s)]
        midnight = next_midnight(world.clock.epoch) - world.clock.epoch
        moments = [0, *[midnight] * (self._period == "daily"), max(midnight, world.clock.now)]
        allowed_usd = self._limit_usd + sum(
            bill.price_per_hour * min(self._excused_s, bill.end - bill.start) / 3600
            for bill in bills
        )
        for start, end in itertools.pairwise(moments):
            cost_usd = sum(bill.cost_until(end) - bill.cost_until(start) for bill in bills)
            assert cost_usd <= allowed_usd, f"a budget is passed: ${cost_usd:.3f}, {bills}"
            self.tally["budgets over 70 % used"] += cost_usd > 0.7 * self._limit_usd
        self.tally["schedules with no excuse"] += not self._excused_s
        seen = (bill for bill in bills if bill.name not in self._unseen)
        self._check_ledger(sum(bill.cost_until(world.clock.now) for bill in seen))

    @property
    def _unseen(self):
        """Name the Droplets that were taken back before any answer or listing showed them."""
        machines = filter(None, map(self.world.store.machine, self.judge.excused))
        ids = (m.id for m in machines if m.rental and m.rental.provider_id is None)
        return {"junglegrid-" + machine_id.rpartition("_")[2] for machine_id in ids}

    def _check_ledger(self, billed_usd):
        async def request(orchestrator):
            return orchestrator.spending_totals()["total_usd"]

        total = self.call(request)
        assert total > billed_usd - 0.01, f"the ledger is short of ${billed_usd:.3f}: {total}"
        # Where it cannot know when an order or a deletion took effect, it takes the dearer view.
        assert not self._is_undisturbed or total < billed_usd + 0.02, f"the ledger is over: {total}"


class AwakeSchedule(BudgetSchedule):
    """The laptop stays awake and the cloud answers, so there is seldom any excuse."""

    sleep_on_a_session = None

    def close_the_lid(self, seconds, pause):
        self.wait(seconds + pause)

    def upset_the_cloud(self, fault):
        pass


if __name__ == "__main__":
    schedules.main(AwakeSchedule)
    schedules.main(BudgetSchedule)
