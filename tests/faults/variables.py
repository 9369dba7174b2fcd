"""A simulated worker's variables, and what is promised of them. Each holds its last job's id."""

import hashlib
import json
from collections import defaultdict

from jupyter_junglegrid.runner.disk import content_name
from jupyter_junglegrid.runner.protocol.messages import SETTINGS

# These two are packed together, as if they shared an object.
_PAIR = ["model", "optimizer"]
_UNFIT = "generator"
USES = [
    {"reads": ["loss"], "sets": ["loss"]},
    {"reads": ["loss", *_PAIR, _UNFIT], "sets": [*_PAIR, _UNFIT]},
    {"reads": ["model", "loss"], "sets": ["optimizer"]},
]
_ALL_LOST = ("What cells did after that is lost.", "the last one's variables are gone")


class Namespace:
    def __init__(self, workspace, packed):
        """``packed`` gets the values that each save has taken, by the id of its job."""
        self._workspace = workspace
        self._packed = packed
        self._values = {}

    def play(self, run, cell, uses):
        """Return what the worker reports."""
        restored = []
        for entry in cell["saved"]:
            file = self._workspace / cell["folder"] / content_name(entry["sha256"])
            values = json.loads(file.read_bytes())
            self._values |= {name: values[name] for name in entry["names"]}
            restored += entry["names"]
        run.restored = restored
        run.read = {name: self._values.get(name) for name in uses["reads"]}
        run.assigned = uses["sets"]
        self._values |= dict.fromkeys(run.assigned, run.job_id)
        return {"restored": restored, "assigned": run.assigned}

    def save(self, order):
        if names := order["names"]:
            values = {name: self._values[name] for name in names if name != SETTINGS}
            (path := self._workspace / order["file"]).parent.mkdir(exist_ok=True)
            size = path.write_bytes(content := json.dumps(values).encode().ljust(600))
            self._packed[path.stem].update(values)
            return [{"names": names, "size": size, "sha256": hashlib.sha256(content).hexdigest()}]
        groups = ([n for n in group if n in self._values] for group in (_PAIR, ["loss"]))
        unfit = [{"names": [_UNFIT], "size": 0, "problem": "It cannot be copied."}]
        listed = [{"names": names, "size": 600} for names in (*groups, [SETTINGS]) if names]
        return listed + unfit * (_UNFIT in self._values)


def check_variables(world, seen):
    """A cell reads each variable's last value, unless it or an earlier cell was told of a loss."""
    # The values that each session's variables may have, or None for any.
    possible = defaultdict(lambda: defaultdict(lambda: {None}))
    for run in (run for run in world.runs if run.session):
        job, values = world.store.job(run.job_id), possible[run.session]
        if job and job.runner_started_at is not None and not job.is_adopted:
            told = " ".join(event.message for event in job.events)
            for name in values:
                if f"{name} was not saved" in told or any(each in told for each in _ALL_LOST):
                    seen["variables whose loss was named"] += values[name] not in (None, {None})
                    values[name] = None
            for name, value in run.read.items():
                is_right = values[name] is None or value in values[name]
                assert is_right, f"a variable is lost with no word: {name}, {value}, {job.events}"
                values[name] = {value}
                seen["restored variables"] += name in run.restored
            _check_saved_are_restored(world, run, job)
        for name in run.assigned:
            # Of any other job, its user does not know how far it came.
            if job and job.status == "completed" and not job.is_adopted:
                values[name] = {run.job_id}
            elif values[name] is not None:
                values[name].add(run.job_id)


def _check_saved_are_restored(world, run, job):
    """No word excuses losing what a save has brought home, unless a cell has replaced that."""
    earlier = [each for each in world.runs[: world.runs.index(run)] if each.session == run.session]
    for name, value in run.read.items():
        last = next((each.job_id for each in reversed(earlier) if name in each.assigned), None)
        saves = (
            world.store.job(id_) for id_, took in world.packed.items() if took.get(name, "") == last
        )
        if any(s and s.status == "completed" and s.kept and not s.kept.missed for s in saves):
            assert value == last, f"a saved variable is not restored: {name}, {job.events}"
