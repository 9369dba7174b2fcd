import json
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from tests.rigs.droplet import check_cloud_config

EMPTY_CONFIG = "#cloud-config\n{}\n"


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.read_text(), path.with_suffix(".pub").read_text().strip()


def output_of(machine, command):
    done = machine.run(command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_created_droplet_boots_its_user_data_and_is_gone_once_deleted(
    booting_digitalocean, tmp_path
):
    api = booting_digitalocean
    private, public = make_key(tmp_path / "host")
    _, client_key = make_key(tmp_path / "client")
    ask_the_api = (
        f"import urllib.request as r; r.urlopen(r.Request('{api.url}/v2/regions',"
        f"headers={{'Authorization': 'Bearer {api.token}'}}))"
    )
    config = {
        "ssh_keys": {"ed25519_private": private, "ed25519_public": public},
        "runcmd": [["python3", "-c", ask_the_api], "touch /root/ran"],
    }
    body = {
        "name": "one",
        "size": "gpu-mi300x1-192gb",
        "image": "gpu-amd-base",
        "ssh_keys": [api.add_ssh_key(client_key)["id"]],
        "user_data": f"#cloud-config\n{json.dumps(config)}",
    }
    headers = {"authorization": f"Bearer {api.token}"}
    httpx.post(f"{api.url}/v2/droplets", json=body, headers=headers, timeout=60).raise_for_status()
    (droplet,) = api.droplets.values()
    machine = droplet.machine
    machine.wait_until_booted()

    (tmp_path / "known").write_text(f"{droplet.address} {public}\n")
    ssh = ["ssh", "-Fnone", f"-i{tmp_path}/client", f"-oUserKnownHostsFile={tmp_path}/known"]
    command = "hostname; test -c /dev/kfd && /opt/rocm/bin/rocm-smi"
    login = [*ssh, "-oBatchMode=yes", f"root@{droplet.address}", command]
    assert subprocess.check_output(login, text=True).startswith("one\n====")
    assert (machine.root / "root/ran").exists()
    assert api.requests[-1].path == "/v2/regions"
    assert output_of(machine, "cloud-init status") == "status: done\n"
    assert machine.run("command -v pip pip3 docker rocm-smi; ip route show default").stdout == ""

    init = psutil.Process(int(machine.root.parent.name))
    own_cgroup = Path(f"/proc/{init.pid}/cgroup").read_text().split("junglegrid-")[1].split("/")[0]
    httpx.delete(f"{api.url}/v2/droplets/{droplet.id}", headers=headers, timeout=60)
    assert not init.is_running()
    assert not list(Path("/sys/fs/cgroup").glob(f"*/junglegrid-{own_cgroup.split()[0]}"))


def test_a_droplet_can_lack_its_gpu_and_cloud_init(droplet_host):
    droplet_host.gpu, droplet_host.cloud_init = "absent", False
    machine = droplet_host.boot("#cloud-config\nruncmd: [touch /root/ran]\n")
    machine.wait_until_booted()
    assert machine.run("ls -d /root/ran /dev/kfd /opt/rocm").stdout == ""


@pytest.mark.parametrize("docker", ["installed", "installable"])
def test_docker_runs_inside_a_droplet(droplet_host, docker):
    droplet_host.docker = docker
    machine = droplet_host.boot(EMPTY_CONFIG)
    machine.wait_until_booted()
    if docker == "installable":
        assert machine.run("command -v docker").returncode
        output_of(machine, "apt-get update && apt-get install -y docker.io")
    run = "docker run --rm --network=host --device /dev/kfd --device /dev/dri --shm-size 1g"
    for image in ("localhost/rig:1", droplet_host.pullable_image):
        assert output_of(machine, f"{run} {image} ls /dev/kfd") == "/dev/kfd\n"


def test_cloud_config_is_checked_by_cloud_init(prepared_rigs):
    check_cloud_config("#cloud-config\nruncmd: [date]\n")
    with pytest.raises(AssertionError, match="runcmd"):
        check_cloud_config("#cloud-config\nruncmd: 3\n")
