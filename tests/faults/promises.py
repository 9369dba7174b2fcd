"""What has to hold of a simulated world, whatever has befallen it."""

import json
from collections import Counter

from jupyter_junglegrid.orchestrator.logs.files import JobFiles
from jupyter_junglegrid.orchestrator.state.saves import Saves
from tests.faults.machines import content_of
from tests.faults.variables import check_variables
from tests.faults.world import BORROWED

# All other reasons mean that something was lost on the way, which no fault here can excuse.
_FAIR_ENDS = {
    "completed",
    "cancelled",
    "machine_lost",
    "boot_timeout",
    "lifetime",
    "budget",
    "timed_out",
    "runner_stopped",
    "secrets_lost",
}


class Judge:
    def __init__(self, world):
        self._world = world
        self._store = world.store
        self._logs_seen = {}
        # What clients were told: for each request, the id of its job or sweep.
        self.accepted = {}
        # The jobs and sweeps that were cancelled, and the machines that were taken away.
        self.excused = set()
        self.has_retried = False
        self.seen = Counter()

    def excuse_power_cut(self, cut):
        """A request that the store has lost is owed nothing, unless its job has begun."""
        before = self._list_stored()
        cut()
        lost = before - self._list_stored()
        self.accepted = {token: id_ for token, id_ in self.accepted.items() if id_ not in lost}
        self._logs_seen.clear()

    def _list_stored(self):
        rows = (*self._store.newest_jobs(10_000), *self._store.newest_sweeps(10_000))
        return {record.id for _, record in rows}

    def check_always(self):
        self._check_droplets_are_known()
        self._check_single_runs()
        for run in self._world.runs:
            log = self._read_log(run.job_id)
            assert run.printed.startswith(log), f"output was doubled or skipped: {log}"
            assert log.startswith(self._logs_seen.get(run.job_id, "")), "output was taken back"
            self._logs_seen[run.job_id] = log

    def list_unfinished(self):
        store, world = self._store, self._world
        runners = [machine.runner for machine in world.machines.values() if machine.runner]
        return {
            "a request is never answered": world.unanswered,
            "a job never ends": store.unfinished_jobs(),
            "a sweep never ends": store.unfinished_sweeps(),
            "a Droplet is forgotten": list(world.cloud.droplets),
            "a cluster is forgotten": world.cloud.clusters or list(world.home.glob("clusters/*")),
            "credentials are left behind": list(world.home.glob("leases/*.json")),
            "a machine is never released": [
                m for m in store.unreleased_machines() if m.name != BORROWED
            ],
            "a parcel is left behind": [key for key in world.bucket.objects if "/parcels/" in key],
            # A runner that has just been killed tells of it only once it is back.
            "a job that ran is on no record": not self.excused
            and [run.job_id for run in world.runs if store.job(run.job_id) is None],
            "a runner keeps a job for ever": [job for runner in runners for job in runner.jobs],
        }

    def check_in_the_end(self):
        for complaint, found in self.list_unfinished().items():
            assert not found, f"{complaint}: {found}"
        self.check_always()
        assert not list(self._world.home.glob("leases/*")), "a draft of credentials is left behind"
        runs = {run.job_id: run for run in self._world.runs}
        jobs = {job.id: job for _, job in self._store.newest_jobs(10_000)}
        sweeps = {sweep.id: sweep for _, sweep in self._store.newest_sweeps(10_000)}
        assert set(self.accepted.values()) <= {*jobs, *sweeps}, "an accepted request is lost"
        for job in jobs.values():
            self._check_job(job, runs.get(job.id))
        check_variables(self._world, self.seen)
        for sweep in sweeps.values():
            assert sweep.stop or self.has_retried or all(sweep.job_ids), "a trial is left out"
            own = (job for job in jobs.values() if job.sweep_id == sweep.id)
            done = [job.trial for job in own if job.status == "completed"]
            assert len(done) == len(set(done)), "a trial runs twice"

    def _check_job(self, job, run):
        if job.is_adopted and run is None:  # A power cut took its request before it had begun.
            assert job.status != "completed" or job.id in self._world.save_jobs
            return
        # With no bucket, a Droplet's lifetime ends whatever it has yet to hand over.
        is_cut_short = self._world.self_deleted.get(job.machine_id) is False
        is_taken = is_cut_short or job.machine_id in self.excused
        if is_taken and job.outcome.reason == "artifact_lost":
            return
        assert job.outcome.reason in _FAIR_ENDS, f"a job is lost: {job.events}"
        if job.journal_is_complete and run:
            assert self._read_log(job.id) == run.printed, "output is lost"
        if job.status == "completed":
            self._check_results(job, run)
            self._check_workspace_is_saved(job)
        elif run and run.has_finished and job.outcome.reason != "runner_stopped":
            is_excused = self.excused & {job.id, job.sweep_id, job.machine_id}
            assert is_excused or is_cut_short, f"finished work is thrown away: {job.events}"

    def _check_droplets_are_known(self):
        known = {m.id.rpartition("_")[2] for m in self._store.unreleased_machines()}
        for droplet in self._world.cloud.droplets.values():
            assert droplet.name.rpartition("-")[2] in known, f"a Droplet is forgotten: {droplet}"

    def _check_single_runs(self):
        runs = self._world.runs
        counts = Counter(run.job_id if run.token.startswith("sweep") else run.token for run in runs)
        assert len(counts) == len(runs), f"a job runs twice: {counts.most_common(1)}"

    def _check_results(self, job, run):
        files = JobFiles(self._world.home, job.id)
        stored = [(a.path, files.artifact(a.number)) for a in self._store.artifacts(job.id)]
        found = sorted((name, path.exists() and path.read_bytes()) for name, path in stored)
        written = run.artifacts | {name: content_of(name, job.id) for name in job.outputs}
        assert found == sorted(written.items()), f"a result is lost or wrong: {found}"

    def _check_workspace_is_saved(self, job):
        machine = self._store.machine(job.machine_id)
        is_ours_to_save = "idle" in machine.release_reason or "Saved" in machine.release_reason
        cancelled = filter(None, map(self._store.job, self.excused))
        given_up = self.excused | {each.machine_id for each in cancelled if each.is_save}
        is_owed = self._world.self_deleted.get(machine.id) and machine.id not in given_up
        if job.session_id and (is_owed or (is_ours_to_save and not machine.losses)):
            saves = Saves(self._world.home)
            save = saves.get(job.save_key, None)
            for name in (job.id, f"{job.id}.pt"):
                assert save and name in save.files, f"a file is lost with no word: {machine}"
                content = saves.content(save.files[name], None).read_bytes()
                assert content == content_of(name, job.id), "a saved file is wrong"
            self.seen["saved files"] += 1
            self.seen["saved files that came through the bucket"] += machine.is_gone
            self._check_workspace_is_restored(job)

    def _check_workspace_is_restored(self, earlier):
        runs = [run.job_id for run in self._world.runs]
        for run in self._world.runs[runs.index(earlier.id) + 1 :]:
            job = self._store.job(run.job_id)
            if job and job.save_key == earlier.save_key and job.machine_id != earlier.machine_id:
                if f"Earlier cells ran on {earlier.machine_name}, which" in str(job.events):
                    self.seen["files that were said to be elsewhere"] += 1
                    continue
                names = {earlier.id, f"{earlier.id}.pt"}
                assert names <= run.found, f"a saved file is not restored: {job.events}"
                self.seen["restored files that waited"] += bool(names & {*run.waiting})
                self.seen["restored files that were asked for"] += run.has_read_waiting
                self.seen["restored files"] += 1

    def _read_log(self, job_id):
        lines = JobFiles(self._world.home, job_id).log.read(0, 1 << 20)
        return "".join(json.loads(line)["text"] for _, line in lines)
