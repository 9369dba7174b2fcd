"""Reading the manifest of a Pod or a Job."""

import json
import re

import pytest

from jupyter_junglegrid.errors import InvalidRequestError
from jupyter_junglegrid.submit.tasks.documents import read_documents
from jupyter_junglegrid.submit.tasks.pod import read_pod
from jupyter_junglegrid.submit.tasks.task import Variables

JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: team}
spec:
  backoffLimit: 4
  activeDeadlineSeconds: 600
  template:
    metadata: {labels: {app: x}}
    spec:
      hostIPC: true
      containers:
      - name: main
        image: rocm/pytorch
        command: [echo, 1.10]
        args: ["$(B) $$(A) $(UNSET)", $(GIVEN)]
        env:
        - {name: A, value: "a"}
        - {name: B, value: $(A)b}
        - {name: GIVEN, valueFrom: {secretKeyRef: {name: s, key: k}}}
        - {name: TOKEN, valueFrom: {secretKeyRef: {name: s, key: k}}}
        ports: [{containerPort: 8000}]
        resources: {limits: {amd.com/gpu: "2", cpu: 4}}
        securityContext: {privileged: true}
---
{apiVersion: v1, kind: Service}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "pod.yaml"
        path.write_text(text)
        return read_pod(read_documents(path), path, Variables({"GIVEN": "mine"}, {}))

    return read


def test_a_job_is_parted_into_what_runs_anywhere_and_the_rest(read):
    pod = read(JOB)
    assert (pod.name, pod.namespace, pod.image) == ("train", "team", "rocm/pytorch")
    assert pod.command == ["echo", "1.10", "ab $(A) $(UNSET)", "mine"]
    assert pod.variables.environment == {"A": "a", "B": "ab", "GIVEN": "mine"}
    assert (pod.gpu, pod.ports, pod.timeout_s) == (("amd.com/gpu", 2), [8000], 600)
    assert (pod.cluster_variables, pod.ignored) == (["TOKEN"], ["backoffLimit", "its Service"])
    assert pod.rest_names == ["labels", "hostIPC", "securityContext", "env", "resources"]
    container = {
        "ports": [{"containerPort": 8000}],
        "securityContext": {"privileged": True, "allowPrivilegeEscalation": None},
        "env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
        "resources": {"limits": {"cpu": 4}},
    }
    assert json.loads(pod.rest) == {
        "metadata": {"labels": {"app": "x"}},
        "spec": {"hostIPC": True, "containers": [container]},
    }


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("kind: Job", "kind: Deployment", "holds Deployment, Service. Give a file with just one"),
        ("backoffLimit", "completions", "`completions` is not 1"),
        ("- name: main", "- name: other\n      - name: main", "2 containers"),
        ("image: rocm/pytorch", "", "`image: rocm/pytorch:latest`"),
        ("command: [echo, 1.10]", "", "no `command`"),
        ("command: [echo, 1.10]", "command: echo a", "are lists"),
        ("1.10", "{a: b}", "must be text"),
        ("$(GIVEN)", "$(TOKEN)", "Have a shell fill it in"),
        ('"2"', "0.5", "`amd.com/gpu: 1`"),
        ("hostIPC: true", "affinity: &a [*a]", "16,000 bytes"),
    ],
)
def test_a_fault_is_named(read, old, new, words):
    with pytest.raises(InvalidRequestError, match=rf"pod\.yaml: .*{re.escape(words)}"):
        read(JOB.replace(old, new))
