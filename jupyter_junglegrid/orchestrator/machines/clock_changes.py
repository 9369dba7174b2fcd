"""Moves stored times along with a wall clock that was set, to keep deadlines and costs true."""

from __future__ import annotations

import contextlib
import logging
import sqlite3

from msgspec.structs import replace

from ...model.cluster import Cluster
from ..state.jobs import Jobs
from ..state.machines import Machines

log = logging.getLogger(__name__)

_RENTAL_TIMES = ("rented_at", "ends_at", "marked_until", "idle_since", "kept_until")
_CLUSTER_TIMES = ("created_at", "kubeconfig_renews_at", "vacated_by", "metered_at")


def follow_clock(change_s: float, jobs: Jobs, machines: Machines, clusters: list[Cluster]) -> None:
    log.warning("This computer's clock was changed by %+.0f s.", change_s)
    for cluster in clusters:
        _shift(cluster, _CLUSTER_TIMES, change_s)
        cluster.readings = [(moment + change_s, usd) for moment, usd in cluster.readings]
    for machine in machines.unreleased.values():
        machine.expires_at += change_s
        if rental := machine.rental:
            _shift(rental, _RENTAL_TIMES, change_s)
            rental.cutoff = rental.cutoff and replace(rental.cutoff, at=rental.cutoff.at + change_s)
        machines.save(machine)
    for job, meter in [(job, job.meter) for job in jobs.unfinished.values() if job.meter]:
        jobs.note(job, meter=replace(meter, since=meter.since + change_s))
        with contextlib.suppress(sqlite3.Error):
            jobs.save(job)


def _shift(record: object, names: tuple[str, ...], change_s: float) -> None:
    for name in names:
        if moment := getattr(record, name):
            setattr(record, name, moment + change_s)
