"""Teammates on one machine: their own namespaces, GPUs handed out, and a fair queue."""

import contextlib
import os

from jupyter_junglegrid import Client
from tests.harness.installation import Installation
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until

JG = "%%junglegrid"
VISIBLE = "import os; print(os.environ.get('HIP_VISIBLE_DEVICES'))"


def key_for(installation, name, target="box"):
    token = installation.cli_json("key", "create", name, "--target", target)["key"]
    return {"JUNGLEGRID_URL": installation.address.url, "JUNGLEGRID_TOKEN": token}


def test_teammates_with_keys_have_their_own_sessions_and_share_a_lone_gpu(
    installation, gpu, start_kernel
):
    installation.join("box")
    first, second = (start_kernel(**key_for(installation, name)) for name in ("first", "second"))
    for session in ("", "--session same"):
        first.run(f"{JG} {session}\nmine = 1; open('note', 'w').close()")
        cell = second.run(f"{JG} {session}\nimport os; 'mine' in globals(), os.path.exists('note')")
        assert cell.result == "(False, False)"
    assert "This GPU is shared with 3 other sessions or jobs" in cell.stderr
    assert "Cleared 1 session" in second.run("%junglegrid reset --session same").stdout
    assert first.run(f"{JG} --session same\nmine").result == "1"
    assert first.run(f"{JG}\nmine").result == "1"


def test_free_gpus_go_first_even_between_installations(installation, tmp_path_factory):
    with contextlib.closing(Installation(tmp_path_factory.mktemp("teammate"))) as teammate:
        teammate.env["JUNGLEGRID_GPU_LOCKS"] = installation.env["JUNGLEGRID_GPU_LOCKS"]
        for each in (installation, teammate):
            install_rocm_smi(each.bin, count=3)
            each.join("box")

        def visible(each, session, **fields):
            job = each.client.submit(VISIBLE, target="box", session=session, **fields)
            return job.wait().logs().strip()

        assert visible(installation, "a") == "0"
        assert visible(teammate, "b", gpu_count=2) == "1,2"
        assert visible(installation, "a") == "0"
        teammate.cli("reset", "--session", "b")
        wait_until(lambda: visible(installation, None) == "1")
        refusal = installation.cli("run", "--session", "a", "--gpu", "2", "--", "true", expect=1)
        assert "This session has 1 GPU" in refusal.stderr


def test_a_teammates_one_job_does_not_wait_behind_anothers_many(installation):
    installation.join("box")
    greedy, modest = (
        Client(url=key["JUNGLEGRID_URL"], token=key["JUNGLEGRID_TOKEN"])
        for key in (key_for(installation, name) for name in ("greedy", "modest"))
    )
    slots = max(4, os.cpu_count())
    many = [greedy.submit(command=["sleep", "600"]) for _ in range(slots + 3)]
    one = modest.submit(command=["true"])
    assert one.info["queue_place"] == 1 and "number 1 in the queue" in one.info["status_message"]
    assert greedy.job(many[-1].id).info["queue_place"] == 4
    many[0].cancel(force=True)
    assert one.wait(60).status == "completed"
