"""The daily and the total budget, and a cluster's lifetime, on a simulated clock."""

import math

import pytest

from jupyter_junglegrid.errors import JungleGridError
from jupyter_junglegrid.model.request import JobRequest
from jupyter_junglegrid.orchestrator.spend.budgets import Budgets
from jupyter_junglegrid.providers.digitalocean import tags
from tests.faults.budgets import AwakeSchedule, BudgetSchedule
from tests.faults.schedules import run_schedules
from tests.faults.test_schedules import WORK, reasons, schedule

LONG = {"JUNGLEGRID_IDLE_TIMEOUT": "9h", "JUNGLEGRID_MAX_LIFETIME": "9h"}
RENTED = WORK | {"target": "digitalocean"}


def rent(followed, **variables):
    async def request(orchestrator):
        own = JobRequest(provider_target="digitalocean", own_machine=True)
        return await orchestrator.warm_up(own, orchestrator.resolver.resolve(LONG | variables))

    machine, notices = followed.call(request)
    followed.wait(5)
    return machine, " ".join(notices)


def life_of(machine):
    return machine.rental.ends_at - machine.rental.rented_at


def test_any_order_of_requests_and_faults_keeps_the_budget():
    assert run_schedules(6, kind=AwakeSchedule)["schedules with no excuse"]


def test_a_budget_that_is_not_enforced_is_caught(monkeypatch):
    monkeypatch.setattr(Budgets, "step", lambda budgets: None)
    followed = BudgetSchedule()
    followed.set_budget("total", 0.9)
    for _ in range(2):
        followed.rent_from_another_kernel(is_kept=True, pause=1)
    with pytest.raises(AssertionError, match="a budget is passed"):
        followed.teardown()


def test_one_kernels_budget_is_shared_by_all_and_outlasts_a_restart():
    with schedule() as followed:
        first, told = rent(followed, JUNGLEGRID_TOTAL_BUDGET="2.59")
        assert "(the total budget of $2.59) at the latest: at most $2.48" in told
        assert life_of(first) == pytest.approx(3600 - 150, abs=2)
        followed.kill_the_orchestrator(0, 0.1, pause=3)

        second, _ = rent(followed)
        first = followed.world.orchestrator.state.machines.get(first.id)
        assert first.rental.ends_at == pytest.approx(second.rental.ends_at, abs=1)
        assert life_of(first) == pytest.approx(1800 - 150, abs=10)
        expiries = [tags.expiry(vars(d)) for d in followed.world.cloud.droplets.values()]
        assert expiries == [pytest.approx(first.rental.ends_at, abs=30)] * 2
        with pytest.raises(JungleGridError, match="not extended, since the total budget"):
            followed.call(lambda it: it.extend(first.name, 3600, followed.world.settings))

        followed.release_a_machine(1, pause=10)
        assert life_of(first) == pytest.approx(3600 - 300 - 150, abs=70)
        raised = {"JUNGLEGRID_TOTAL_BUDGET": "100"}
        followed.call(lambda it: it.extend(first.name, 3600, it.resolver.resolve(raised)))
        assert life_of(first) > 6000
        followed.release_a_machine(0, pause=10)
        assert followed.world.orchestrator.budgets.limits() == {}


def test_an_order_that_the_rest_cannot_pay_for_is_refused_until_midnight():
    with schedule(BudgetSchedule) as followed:
        followed.set_budget("daily", 0.5, midnight_s=700)
        followed.submit(RENTED | {"steps": 0}, "s", pause=10)
        followed.submit(RENTED | {"steps": 0}, None, pause=10)
        assert len(followed.world.cloud.created) == 1
        with pytest.raises(JungleGridError, match=r"\$0.28 is left of the daily budget of \$0.50"):
            rent(followed)
        followed.wait(700)
        assert rent(followed)[0].rental.rented_at
        followed.release_a_machine(0, pause=0)


def test_a_job_is_warned_at_80_percent_and_stopped_in_time():
    with schedule(BudgetSchedule) as followed:
        followed.set_budget("total", 1.5)
        rent(followed)
        followed.wait(1620)
        (machine,) = followed.world.orchestrator.state.machines.rented
        followed.submit(WORK | {"target": machine.name, "steps": 500}, "s", pause=0)
        assert reasons(followed) == ["budget"]
        ((_, job),) = followed.world.store.newest_jobs(1)
        assert str(job.events).count("Over 80 % of the total budget of $1.50 is spent.") == 1
        assert "raise JUNGLEGRID_TOTAL_BUDGET" in job.status_message


@pytest.mark.parametrize(
    ("lifetime_s", "limit_usd", "words"),
    [(200, math.inf, "end of its lifetime"), (None, 0.5, "to keep the total budget")],
)
def test_a_cluster_ends_at_its_lifetime_or_with_the_budget(lifetime_s, limit_usd, words):
    with schedule(BudgetSchedule) as followed:
        followed.set_budget("total", min(limit_usd, 100))
        followed.order_a_cluster(lifetime_s, pause=20)
        followed.kill_the_orchestrator(0, 0.1, pause=0)
        followed.settle()
        (bill,) = followed.world.cloud.bills.values()
        assert 170 < bill.end - bill.start < (lifetime_s or math.inf)
        assert words in followed.world.orchestrator.ledger.charges[0].release_reason
