"""Every spelling of a job reads as the same request."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_junglegrid import JungleGridError
from jupyter_junglegrid.model.documents import MAX_NESTING
from jupyter_junglegrid.model.request import JobRequest
from jupyter_junglegrid.model.security.callbacks import Callback
from jupyter_junglegrid.wire import aliases

HOOK = "http://localhost:9/hook"


def read(**fields):
    return aliases.read_submission(json.dumps({"command": "true", **fields}).encode())


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"workload_type": "fine_tuning"}, {"workload_type": "fine-tuning"}),
        ({"workloadType": " Inference "}, {"workload_type": "inference"}),
        ({"routing_mode": "COST"}, {"optimize_for": "cost"}),
        ({"optimize_for": "latency"}, {"optimize_for": "speed"}),
        ({"constraints": {"latency_priority": "High"}}, {"optimize_for": "speed"}),
        ({"cost_priority": "high", "optimize_for": "speed"}, {"optimize_for": "speed"}),
        ({"env": {"a": ""}}, {"environment": {"a": ""}}),
        ({"env": {"a": "1"}, "environment": {"B": "2"}}, {"environment": {"a": "1", "B": "2"}}),
        ({"gpu_required": "true"}, {"requires_gpu": True}),
        ({"gpu_count": 2.0, "timeout_seconds": "90"}, {"gpu_count": 2, "timeout_seconds": 90}),
        (
            {"resources": {"gpu": True, "gpu_count": 1, "gpu_vendor": "AMD"}, "gpu_count": 1},
            {"requires_gpu": True, "gpu_count": 1, "gpu_vendor": "amd"},
        ),
        (
            {"constraints": {"max_price_per_hour": 2, "region_mode": "Strict", "gpu_type": "x"}},
            {"max_price_per_hour": 2, "region_mode": "strict", "gpu_type": "x"},
        ),
        ({"avoid_gpu_families": "mi250"}, {"avoid_gpu_families": ["mi250"]}),
        ({"input_files": [{"input_id": "a"}, "b"]}, {"input_files": ["a", "b"]}),
        ({"script_files": ["a"], "script_file": "b"}, {"script_files": ["a", "b"]}),
        ({"requirements": "a\r\nb==1\r\n"}, {"requirements": ["a", "b==1"]}),
        ({"execution_mode": "VM-Script"}, {"execution_mode": "vm_script"}),
        ({"name": "", "gpu_count": "", "callback_url": "", "constraints": None}, {}),
        ({"model_size": 7, "notes": [1], "routing": {}, "gpu_class": "Datacenter"}, {}),
        ({"metadata": {"Env": {"gpuCount": "2"}}}, {"metadata": {"Env": {"gpuCount": "2"}}}),
    ],
    ids=str,
)
def test_a_spelling_reads_as_the_canonical_field(sent, meant):
    assert read(**sent) == (JobRequest(command="true", **meant), None)


@pytest.mark.parametrize(
    "sent",
    [
        {"callback_url": HOOK, "callback_auth_token": "t", "callback_metadata": {"a": "b"}},
        {"webhook_url": HOOK, "callback_auth_token": "t\n", "callback_metadata": {"a": "b"}},
        {"callback": {"url": HOOK, "auth_token": "t", "metadata": {"a": "b"}}},
    ],
)
def test_a_callback_is_taken_out_of_the_request(sent):
    assert read(**sent) == (JobRequest(command="true"), Callback(HOOK, "t", {"a": "b"}))


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"workload_type": "mining"}, "`workload_type` must be one of: inference"),
        ({"routing_mode": 3}, "`routing_mode` must be one of"),
        ({"env": ["A=1"]}, "`env` is wrong"),
        ({"gpu_count": 1.5}, "`gpu_count` is wrong"),
        ({"gpu_count": True}, "`gpu_count` is wrong"),
        ({"timeout_seconds": "nan"}, "`timeout_seconds` is wrong"),
        ({"disk_gb": 10**400}, "disk_gb"),
        ({"model_size": "big"}, "`model_size` is wrong"),
        ({"constraints": "cheap"}, "`constraints` must be a JSON object"),
        ({"constraints": {"max_price_per_hour": -1}}, "`constraints.max_price_per_hour` is"),
        ({"input_files": [{"id": "a"}]}, r"`input_files\[0\]` is wrong"),
        ({"gpu_count": 1, "resources": {"gpu_count": 2}}, "`gpu_count` and `resources.gpu_count`"),
        ({"env": {"A": "1"}, "environment": {"A": "2"}}, "`env` and `environment`"),
        ({"callback": {"url": 5}}, "`callback.url` is wrong"),
        ({"callback_url": HOOK, "callback_auth_token": "a\nb"}, "`callback_auth_token`"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_field_is_named_as_the_client_spelled_it(sent, words):
    with pytest.raises(JungleGridError, match=words) as refusal:
        read(**sent)
    assert refusal.value.http_status == 400


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_body_that_windows_saved_reads_the_same(encoding):
    body = '{"command": "true",\r\n"name": "Zoë"}\r\n'.encode(encoding)
    assert aliases.read_submission(body).request == JobRequest(command="true", name="Zoë")


def test_nesting_is_allowed_up_to_its_limit():
    metadata = {}
    for _ in range(MAX_NESTING - 2):
        metadata = {"a": metadata}
    assert read(metadata=metadata).request.metadata == metadata
    with pytest.raises(JungleGridError, match=f"more than {MAX_NESTING} levels"):
        read(metadata={"a": metadata})


NAMES = st.sampled_from(
    [
        *JobRequest.__struct_fields__,
        *Callback.__struct_fields__,
        *aliases.WORDS,
        *aliases.ALIASES,
        *aliases.GROUPS,
        "url",
        "gpu",
        "input_id",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(NAMES, VALUES, max_size=3))
def test_any_json_is_read_or_refused_as_the_clients_fault(fields):
    try:
        outcome = type(read(**fields).request)
    except JungleGridError as error:
        outcome = error.http_status
    assert outcome in (JobRequest, 400)
