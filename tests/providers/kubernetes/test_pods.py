"""Cells and jobs as pods, on a real API server, scheduler and kubelet."""

import base64
import json
import re

import pytest

from jupyter_junglegrid import JungleGridError
from tests.harness.renter import notices
from tests.rigs.kubernetes import NODE, NODE_ADDRESS
from tests.waiting import wait_until


def test_a_session_keeps_its_variables_its_image_and_its_gpus(tenant, kernel):
    tenant.lend_python()
    first = kernel.run("%%junglegrid --gpu mi300\nx = 41\nwhere = !hostname\nwhere[0]")
    (job,) = tenant.jobs
    assert first.result == repr(f"{job['metadata']['name']}-0")
    assert "MI300X" in first.summary and "/h" not in first.summary
    assert kernel.run("%%junglegrid\nx + 1").result == "42"
    assert "another --session" in kernel.fail("%%junglegrid --gpu 2\nx").traceback
    assert "rocm/pytorch:latest" in kernel.fail("%%junglegrid --image rocm/jax\nx").traceback

    before = job["spec"]["activeDeadlineSeconds"]
    assert 6 * 3600 < before < 7 * 3600
    name = tenant.client.machines()[0]["name"]
    assert "$" not in tenant.cli("extend", name, "1h").stdout
    assert tenant.jobs[0]["spec"]["activeDeadlineSeconds"] - before in range(3599, 3602)
    saved, gone = tenant.cli("down", "--all").stdout.splitlines()
    assert (saved.startswith("Saved 2 variables"), gone) == (True, f"{name} is gone.")
    tenant.wait_until_nothing_is_left()


def test_a_job_gets_two_gpus_and_no_privileges_with_only_the_shipped_role(guest):
    script = (
        "ls /dev/kfd /dev/dri; grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status; "
        "df --output=fstype /dev/shm; test -e /var/run/secrets/kubernetes.io || echo no-token; "
        "cd /workspace && echo kept > artifacts/note"
    )
    job = guest.submit(script, gpu_type="MI300X", gpu_count=2).wait()
    assert job.status == "completed"
    assert job.logs().split() == [
        *("/dev/kfd", "/dev/dri:", "renderD128", "renderD129"),
        *("NoNewPrivs:", "1", "Seccomp:", "0", "Type", "tmpfs", "no-token"),
    ]
    assert (job.info["image"], job.info["device"][:4]) == ("rocm/pytorch:latest", "2 x ")
    assert [artifact.filename for artifact in job.artifacts()] == ["note"]
    assert "$" not in notices(job)
    guest.wait_until_nothing_is_left()


def test_a_manifest_keeps_the_rest_of_its_specification(guest):
    guest.create(f"{guest.core}/configmaps", "words", data={"first": "from-the-cluster"})
    (guest.folder / "pod.yaml").write_text("""
        apiVersion: v1
        kind: Pod
        spec:
          hostname: as-asked
          volumes: [{name: words, configMap: {name: words}}]
          containers:
          - image: rocm/jax:latest
            command: [sh, -c, "echo $WORD $(A); cat /words/first; echo; ls /dev/dri"]
            env:
            - {name: A, value: "a"}
            - {name: WORD, valueFrom: {configMapKeyRef: {name: words, key: first}}}
            volumeMounts: [{name: words, mountPath: /words}]
            resources: {limits: {amd.com/gpu: 2}}
            securityContext: {privileged: false, seccompProfile: {type: Unconfined}}
    """)
    result = guest.cli("run", "pod.yaml")
    assert result.stdout.split() == [
        *("from-the-cluster", "a", "from-the-cluster", "renderD128", "renderD129")
    ]
    assert "left out: hostname." in result.stderr


def test_the_image_suits_the_code_and_takes_packages(tenant):
    tenant.set_pod(containers=[{"env": [{"name": "PIP_TRUSTED_HOST", "value": NODE_ADDRESS}]}])
    code = "import only_here\nprint(only_here.__version__)\ndef unused():\n    import jax"
    job = tenant.client.submit(code, requirements=["only-here"]).wait()
    assert (job.info["image"], job.logs()) == ("rocm/jax:latest", "1.5\n")


def test_a_sweep_larger_than_the_cluster_waits_in_its_queue_however_long(tenant, kernel):
    tenant.lend_python()
    tenant.set(JUNGLEGRID_MAX_MACHINES="1")
    holder = tenant.start(gpu_count=2)
    kernel.run("base = 10")
    kernel.run("%%junglegrid --grid n=range(4) -o total -b sweep\ntotal = base + n")
    for trial in wait_until(lambda: [j for j in tenant.client.jobs() if "sweep_id" in j.info]):
        tenant.wait_for_message(trial, "Insufficient amd.com/gpu")
    assert len(tenant.pods) == 5
    assert "0 of 2 free" in tenant.cli("gpus", "kubernetes").stdout
    tenant.move_clock(2 * 3600)
    tenant.kill_orchestrator()
    holder.cancel(force=True)
    totals = kernel.run("[row['total'] for row in sweep.wait().results()]").result
    assert totals == "[10, 11, 12, 13]"
    tenant.wait_until_nothing_is_left()


def test_a_job_outlives_broken_streams_and_the_orchestrator_with_each_line_once(tenant):
    count = "i=0; until [ -e /tmp/go ]; do echo $i; i=$((i + 1)); sleep 0.01; done; echo $i"
    job = tenant.start(count)
    for breaks in (tenant.cluster.relay.drop_connections, tenant.kill_orchestrator_and_parent):
        breaks()
        seen = len(job.logs())
        wait_until(lambda: len(job.logs()) > seen + 100)  # noqa: B023 - used at once
    tenant.in_pod("touch", "/tmp/go")
    assert job.wait().status == "completed"
    lines = job.logs().split()
    assert lines == list(map(str, range(len(lines))))
    tenant.wait_until_nothing_is_left()


def test_pods_that_the_store_has_lost_are_deleted_and_others_are_not(tenant):
    tenant.start()
    (ours,) = tenant.jobs
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}
    labels = ours["metadata"]["labels"] | {"junglegrid/owner": "someone-else"}
    tenant.cluster.api.post(
        f"{tenant.batch}/jobs",
        json={
            "metadata": {"name": "theirs", "labels": labels},
            "spec": {"suspend": True, "template": template},
        },
    ).raise_for_status()
    tenant.kill_orchestrator_and_parent()
    # With its lease, the pod would be known again.
    for path in (*tenant.home.glob("store.sqlite*"), *tenant.home.glob("leases/*")):
        path.unlink()
    assert tenant.client.machines() == []
    wait_until(lambda: [job["metadata"]["name"] for job in tenant.jobs] == ["theirs"])
    assert tenant.pods == []


def test_an_idle_pod_ends_by_itself_once_nobody_can_reach_it(tenant):
    tenant.set(JUNGLEGRID_IDLE_TIMEOUT="3s")
    tenant.cli("up")
    tenant.kill_orchestrator_and_parent()
    wait_until(lambda: tenant.pods[0]["status"]["phase"] == "Succeeded")
    assert tenant.jobs[0]["spec"]["ttlSecondsAfterFinished"] == 3600
    tenant.wait_until_nothing_is_left()


def test_what_no_node_could_give_is_refused_at_once(tenant):
    for fields, words in (
        ({"gpu_count": 3}, "3 x GPU"),
        ({"gpu_type": "MI355X"}, "MI355X"),
        ({"min_vram_gb": 256}, "256 GB of VRAM"),
        ({"cpus": 4096}, "4096 CPUs"),
        ({"memory_gb": 1e6}, "GB of memory"),
        ({"size": "cpx_nps4"}, "cpx_nps4"),
        ({"nodes": 3}, "on each of 3 nodes"),
    ):
        with pytest.raises(JungleGridError, match=f"never .*{words}.* 1 node with 2 x MI300X"):
            tenant.submit("true", **fields)
    with pytest.raises(JungleGridError, match="does not run a's own command"):
        tenant.client.submit(image="a")
    assert (tenant.jobs, tenant.client.machines()) == ([], [])


def test_check_and_gpus_say_what_there_is_and_how_to_get_more(guest):
    assert "Nodes may not be listed" in guest.cli("check", "kubernetes").stdout
    assert "No GPU can be seen" in guest.cli("gpus", "k8s").stdout
    guest.allow_viewing_nodes()
    status = {"capacity": {"amd.com/gpu": "8"}, "allocatable": {"amd.com/gpu": "8"}}
    guest.create("/api/v1/nodes", "bare", spec={"unschedulable": True}, status=status)
    try:
        said = guest.cli("check", "kubernetes").stdout
        table = guest.cli("gpus", "kubernetes").stdout
    finally:
        guest.cluster.api.delete("/api/v1/nodes/bare")
    assert "Contexts: rig (in use)" in said and "2 x MI300X" in said
    assert "kubectl label node bare skypilot.co/accelerator=" in said
    assert re.search(r"^MI300X +192 GB +1, 2 +2 of 2 free$", table, re.MULTILINE)
    assert re.search(rf"^{NODE} +MI300X +1, 2 +2 of 2 free$", table, re.MULTILINE)
    assert re.search(r"^bare +AMD GPU +1, 2, .*8 +0 of 8 free +cordoned$", table, re.MULTILINE)

    guest.log_in({"token": guest.cluster.token})
    elsewhere = {"JUNGLEGRID_KUBE_NAMESPACE": "nowhere"}
    said = guest.cli("check", "kubernetes", env=elsewhere, expect=1).stdout
    assert "kubectl create namespace nowhere" in said


def test_a_plugin_is_run_again_when_its_token_is_refused_and_certificates_work(guest):
    def answer_with(token):
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        (guest.root / "credential").write_text(json.dumps(credential))

    version = "client.authentication.k8s.io/v1"
    plugin = {"apiVersion": version, "command": "cat", "args": [str(guest.root / "credential")]}
    guest.log_in({"exec": plugin})
    assert "Cannot log in to rig" in guest.cli("check", "kubernetes", expect=1).stdout
    answer_with("expired")
    assert "may have expired" in guest.cli("check", "kubernetes", expect=1).stdout
    answer_with(guest.new_token())
    assert guest.cli_json("check", "kubernetes")[0]["status"] == "ready"

    name = f"system:serviceaccount:{guest.namespace}:user"
    certificate = guest.cluster.authority.issue_cert("user", common_name=name)
    certificate.cert_chain_pems[0].write_to_path(guest.root / "user.crt")
    key = base64.b64encode(certificate.private_key_pem.bytes()).decode()
    guest.log_in({"client-certificate": "user.crt", "client-key-data": key})
    assert guest.submit("echo in").wait().logs() == "in\n"
