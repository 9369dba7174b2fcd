"""Background jobs, and sweeps."""

import ast

import pytest

from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until

JG = "%%junglegrid"


def value(kernel, expression):
    return ast.literal_eval(kernel.run(f"print(repr({expression}))").stdout)


def test_a_background_job_frees_the_kernel_and_later_cells_queue(installation, kernel):
    gate = installation.gate()
    cell = kernel.run(f"{JG} -b job -o loss\n{gate.wait}\nloss = 0.25; open('artifacts/a', 'w')")
    assert cell.widget["job"]["background"] and value(kernel, "job.status") != "completed"
    later = kernel.start(f"{JG}\nloss")
    later.until(lambda c: "same session" in c.widget.get("job", {}).get("status_message", ""))
    gate.open()
    assert later.finish().result == "0.25"
    assert value(kernel, "job.wait().status, job.result()".join("()")) == (
        "completed",
        {"loss": 0.25},
    )
    wait_until((installation.folder / "artifacts" / "a").exists)
    kernel.run(f"{JG} -b bad -o loss\n1 / 0")
    assert "ZeroDivisionError" in kernel.fail("bad.result()").traceback


def test_a_background_job_is_attached_to_after_a_restart(installation, kernel):
    gate, others = installation.gate(), installation.client.submit("1").wait()
    assert f"this is {others.id}, which came from" in kernel.run("%junglegrid attach last").stderr
    kernel.run("x = 1")
    kernel.run(f"{JG}\nx = bytes(x * 10**6)")
    kernel.run(f"{JG}\nlen(x)")
    used_the_sessions = installation.client.job("last")
    kernel.run(f"{JG} -b job -o loss\nprint('before')\n{gate.wait}\nprint('after'); loss = 1")
    kernel.restart(now=True)
    installation.client.submit("'newer, but from elsewhere'").wait()
    kernel.run("%junglegrid attach last -b again")
    gate.open()
    assert kernel.run("%junglegrid attach last").stdout == "before\nafter\n"
    assert value(kernel, "(loss, again.result())") == (1, {"loss": 1})
    installation.cli("down", "local")
    wait_until(lambda: not installation.client.machines())
    refusal = installation.http("POST", f"jobs/{used_the_sessions.id}/rerun")
    assert "took x from its session, which has ended" in refusal.json()["message"]


def test_trials_get_a_gpu_and_a_folder_each_and_one_is_retried_alone(installation, start_kernel):
    install_rocm_smi(installation.bin, count=2)
    kernel, gate, flaw = start_kernel(), installation.gate(), installation.root / "flaw"
    flaw.touch()
    kernel.run("import os\nbase = 10")
    cell = kernel.run(
        f"{JG} --grid n=range(1, 4) --grid word=['a b', 'c'] -o total,gpu -b sweep\n"
        f"assert 'total' not in globals()\n{gate.wait}\n"
        f"assert (n, word) != (2, 'c') or not os.path.exists({str(flaw)!r})\n"
        "total, gpu = base + n, os.environ['HIP_VISIBLE_DEVICES']\n"
        "open('artifacts/word', 'w').write(word)"
    )
    assert "6 trials on local: at most $0.00" in cell.summary
    kernel.run("base = 1000")
    sweep = installation.client.sweep("last")
    wait_until(lambda: sweep.refresh().info["counts"] == {"running": 2, "queued": 4})
    gate.open()
    rows = value(kernel, "sweep.wait().results()")
    assert {row["gpu"] for row in rows[:2]} == {"0", "1"}
    assert [(row["n"], row["word"], row["total"], row["status"]) for row in rows[2:5]] == [
        (2, "a b", 12, "completed"),
        (2, "c", None, "failed"),
        (3, "a b", 13, "completed"),
    ]
    assert rows[3]["error"] == "AssertionError" and rows[0]["seconds"] > 0
    flaw.unlink()
    again = value(kernel, "sweep.retry(3).wait().results()")
    assert again[3]["total"] == 12 and sweep.status == "completed"
    assert [a["job_id"] == b["job_id"] for a, b in zip(rows, again, strict=True)].count(False) == 1
    saved = installation.folder / "artifacts" / sweep.id
    wait_until(lambda: len(list(saved.glob("*/word"))) == 6)
    assert (saved / "3" / "word").read_text() == "c"


def test_a_sweep_in_the_foreground_leaves_a_table_and_lists(notebook):
    notebook.run("def low(x): return x - 1\ndef high(x): return 1 / x")
    cell = notebook.run(f"{JG} --grid f=[low, high] --grid x=(0,'<b>') --parallel 2 -o y\ny = f(x)")
    assert value(notebook, "y") == [-1, None, None, None]
    assert "3 failed, 1 completed" in cell.summary and "%junglegrid retry sweep_" in cell.stderr
    table = cell.outputs[0]["data"]["text/html"]
    assert "&lt;b&gt;" in table and ">high<" in table and "ZeroDivisionError" in table
    assert "1 failed" in notebook.fail(f"{JG} --grid x=[0]\n1 / x").traceback


def test_an_interrupt_cancels_the_whole_sweep(notebook, shared):
    cell = notebook.start(f"{JG} --grid x=range(5)\nimport time; time.sleep(600)")
    cell.until(lambda cell: cell.outputs and "1 running" in cell.summary)
    notebook.interrupt()
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    assert shared.client.sweep("last").info["counts"] == {"cancelled": 5}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--grid lr=0.1", "gives no list of values"),
        ("--grid lr=[]", "gives no list of values"),
        ("--grid lr='abc'", "NameError"),
        ("--grid lr=[1,2", "never closed"),
        ("--grid 2lr=[1]", "not a variable's name"),
        ("--grid a=[1] --grid a=[2]", "names a twice"),
        ("--grid a=range(10**9)", "over the limit of 1,000 trials"),
        ("--grid a=[open('/dev/null')]", "cannot be sent"),
        ("--grid a=[1] --session s", "cannot go with --session"),
    ],
)
def test_a_bad_grid_starts_nothing(notebook, shared, options, complaint):
    before = len(shared.client.jobs(limit=100))
    assert complaint in notebook.fail(f"{JG} {options}\npass").traceback
    assert len(shared.client.jobs(limit=100)) == before


def test_a_command_is_swept_across_machines_and_a_restart(installation, gpu):
    runners = [installation.join(name) for name in ("one", "two")]
    (installation.folder / "data").write_text("x")
    gate = installation.root / "gate"
    script = f'until [ -e {gate} ]; do sleep 0.01; done; echo "$(cat data)$N$KEY"'
    installation.env["KEY"] = "secret-value"
    options = ("-t", "byo", "-f", "data", "--secret", "KEY", "--grid", "N=range(6)")
    command = installation.spawn_cli("run", *options, "--", "sh", "-c", script)
    wait_until(lambda: len(installation.client.jobs(status="running")) == 2)
    installation.kill_orchestrator()
    gate.touch()
    assert "6 completed" in command.communicate(timeout=120)[0]
    sweep = installation.client.sweep("last")
    assert [sweep.job(n).logs() for n in range(6)] == [f"x{n}***\n" for n in range(6)]
    assert {trial["machine"] for trial in sweep.info["trials"]} == {"one", "two"}
    # The file and its manifest.
    assert [len(list(runner.glob("blobs/*/*"))) for runner in runners] == [2, 2]


def test_a_dry_run_prices_the_whole_sweep(renter):
    words = ("run", "-t", "digitalocean", "--grid", "n=range(24)", "--dry-run")
    assert "24 trials on 2 machines" in renter.cli(*words, "--", "true").stdout
    assert "at most $6.00 in all" in renter.cli(*words, "--budget", "6", "--", "true").stdout
    assert "on 1 machine," in renter.cli(*words, "--parallel", "1", "--", "true").stdout
    assert not renter.cloud.droplets


def test_rented_machines_are_reused_and_then_released(booting):
    words = ("run", "-t", "digitalocean", "--grid", "n=range(6)", "--budget", "4")
    assert "6 completed" in booting.cli(*words, "--", "sleep", "0.2").stdout
    booting.wait_until_nothing_bills()
    info = booting.client.sweep("last").info
    assert len({trial["machine"] for trial in info["trials"]}) == 2
    assert 0 < sum(trial["cost_usd"] for trial in info["trials"]) < info["cost_usd"] < 4


def test_the_budget_ends_the_sweep_and_its_machines(booting):
    words = ("run", "-t", "digitalocean", "--grid", "n=range(5)", "--budget", "4")
    command = booting.spawn_cli(*words, "--", "sleep", "600")
    wait_until(lambda: len(booting.client.jobs(status="running")) == 2)
    machines = booting.rented
    assert sum(machine["worst_case_usd"] for machine in machines) == 4
    booting.move_clock(2 / machines[0]["price_per_hour_usd"] * 3600)
    assert command.communicate(timeout=120)[0].count("used up its budget") == 5
    booting.wait_until_nothing_bills()
    assert "used up its budget" in booting.cli("retry", "last", expect=1).stderr


def test_sweeps_take_turns_keep_to_the_allowed_gpus_and_stop_with_their_key(installation):
    install_rocm_smi(installation.bin, count=4)
    installation.join("box", env={"HIP_VISIBLE_DEVICES": "2"})
    key = installation.cli_json("key", "create", "greedy", "--target", "box")["key"]

    def start(labels, token=None):
        job = {"command": ["sh", "-c", "exec sleep $N"], "provider_target": "box"}
        grid = {"N": [{"label": label} for label in labels]}
        return installation.http("POST", "sweeps", token=token, json={"job": job, "grid": grid})

    assert start(["1", "2\0"]).status_code == 400
    long = installation.client.sweep(start([600] * 5, key).json()["id"])
    short = installation.client.sweep(start([0]).json()["id"])
    wait_until(lambda: long.refresh().info["counts"] == {"running": 1, "queued": 4})
    long.job(0).cancel(force=True)
    assert short.wait(60).status == "completed"
    wait_until(lambda: long.refresh().info["counts"].get("running"))
    installation.cli("key", "revoke", "greedy")
    assert long.refresh().info["counts"] == {"cancelled": 4, "running": 1}


def test_on_a_warm_machine_the_budget_counts_all_of_its_time(booting):
    booting.cli("up", "-t", "digitalocean")
    (machine,) = booting.rented
    words = ("run", "-t", machine["name"], "--grid", "n=range(2)", "--budget", "1")
    command = booting.spawn_cli(*words, "--", "sleep", "600")
    wait_until(lambda: booting.client.jobs(status="running"))
    booting.move_clock(3600 / machine["price_per_hour_usd"])
    assert command.communicate(timeout=120)[0].count("used up its budget") == 2
