import asyncio
import json

from jupyter_junglegrid.runner.job import Job
from jupyter_junglegrid.runner.session import Session, Shared


def test_a_fault_in_the_runner_itself_still_ends_the_job(tmp_path):
    async def run():
        job = Job("job_1", tmp_path, lambda _: None)
        without_a_launcher = Shared(*[None] * len(Shared._fields))
        await Session(tmp_path / "workspace", without_a_launcher, is_warm=True).run(job, {})

    asyncio.run(run())
    end = json.loads((tmp_path / "job_1.jsonl").read_text().splitlines()[-1])
    assert end["reason"] == "runner_fault" and "AttributeError" in end["message"]
