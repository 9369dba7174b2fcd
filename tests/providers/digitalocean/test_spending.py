"""The ledger, as a user reads it."""

import sqlite3
from contextlib import closing

from tests.waiting import wait_until


def test_the_ledger_counts_minimums_outlasts_the_store_and_is_filled_from_it(renter):
    for ahead_s in (0, 3600):
        renter.cli("up", "-t", "digitalocean", "--no-wait")
        wait_until(lambda: renter.rented[0]["state"] == "starting")
        renter.move_clock(ahead_s)
        renter.cli("down", "--all")
    shown = renter.cli("spending").stdout
    assert "$0.22" in shown and "In all: $2.8" in shown and "`junglegrid down`" in shown
    assert not renter.cli_json("spending", "--since", "2999-01-01")["charges"]
    assert "not a date" in renter.cli("spending", "--since", "soon", expect=2).stderr
    ledger = renter.client.api.spending()

    # A released version kept the machines, and no ledger.
    renter.kill_orchestrator_and_parent()
    (renter.home / "spend/ledger.jsonl").write_bytes(b"\0\0\xff\n{")
    assert renter.client.api.spending() == ledger
    renter.kill_orchestrator_and_parent()
    with closing(sqlite3.connect(renter.home / "store.sqlite", isolation_level=None)) as store:
        store.execute("DELETE FROM machines")
    assert renter.client.api.spending() == ledger

    budget = {"JUNGLEGRID_TOTAL_BUDGET": "$3"}
    assert "Over 80 % of the total budget" in renter.cli("spending", env=budget).stderr
    for words in (["up", "-t", "digitalocean"], ["cluster", "up", "--yes"]):
        assert "Nothing was ordered" in renter.cli(*words, env=budget, expect=1).stderr
    assert len(renter.cloud.created) == 2 and not renter.cloud.clusters
