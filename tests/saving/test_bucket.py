"""The bucket, on a real S3 server."""

import asyncio
import contextlib
import json
import os
import time
from types import SimpleNamespace

import pytest

from jupyter_junglegrid.errors import InvalidRequestError
from jupyter_junglegrid.orchestrator.bucket.folder import KEPT_S, Folder, check_bucket
from jupyter_junglegrid.orchestrator.bucket.listing import spool_manifest
from jupyter_junglegrid.orchestrator.bucket.parcel_link import ParcelLink, read_index
from jupyter_junglegrid.runner.bucket import presigned
from jupyter_junglegrid.runner.bucket.parcel import Parcel
from jupyter_junglegrid.runner.job import Job
from jupyter_junglegrid.runner.protocol.frames import PIECE_BYTES, Decoder, encode
from jupyter_junglegrid.settings.bucket import BucketSettings
from jupyter_junglegrid.spool import Spool
from tests.harness.kernel import Kernel

MACHINE = SimpleNamespace(id="mac_1", diagnostics=None, holdings={})


def settings_of(garage, **changes):
    changes = {f"JUNGLEGRID_BUCKET_{name}".rstrip("_"): text for name, text in changes.items()}
    return BucketSettings.from_variables(garage.settings | changes)


@pytest.fixture
def folder(garage, tmp_path):
    return Folder(settings_of(garage), tmp_path)


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"SECRET": "wrong"}, "JUNGLEGRID_BUCKET_SECRET"),
        ({"REGION": "elsewhere"}, "JUNGLEGRID_BUCKET_REGION"),
        ({"": "s3://absent"}, "Create the bucket"),
        ({"ENDPOINT": "https://127.0.0.1:{port}"}, "JUNGLEGRID_BUCKET_ENDPOINT"),
    ],
)
def test_the_check_names_the_setting_to_mend(garage, tmp_path, changes, fix):
    changes = {name: text.format(port=garage.port) for name, text in changes.items()}
    report = check_bucket(settings_of(garage, **changes), tmp_path)
    assert (report["status"], fix in report["fix"]) == ("api_error", True), report


@pytest.mark.parametrize(
    "changes",
    [{"": "name"}, {"": "s3://name/../x"}, {"": "s3://name/a b"}, {"ENDPOINT": "http://a.invalid"}],
)
def test_a_setting_that_cannot_work_is_refused(garage, changes):
    with pytest.raises(InvalidRequestError, match="JUNGLEGRID_BUCKET"):
        settings_of(garage, **changes)


def test_a_job_reads_a_buckets_files_with_no_key_of_its_own(garage, shared):
    def run(*words, **options):
        return shared.cli(*words, env=garage.settings, **options)

    for key in ("data/", "data/a b+é%.txt", "data/deep/c", "data-not-this", "model.bin"):
        garage.put(key, key.encode())
    assert run("check", "bucket").stdout.startswith("bucket: ready")
    files = ["--file", "s3://tests/data", "--file", "s3://tests/model.bin:weights/"]
    show = "grep -r . data* weights | LC_ALL=C sort"
    told = run("run", *files, "--", "sh", "-c", show)
    assert told.stdout.splitlines() == [
        "data/a b+é%.txt:data/a b+é%.txt",
        "data/deep/c:data/deep/c",
        "weights/model.bin:model.bin",
    ]
    assert "left" not in told.stderr
    with contextlib.closing(Kernel(shared, garage.settings)) as kernel:
        read = "open('model.bin').read()"
        cell = f"%%junglegrid -f s3://tests/model.bin\n{read}"
        assert (
            kernel.run(cell).result == kernel.run(f"%%junglegrid\n{read}").result == "'model.bin'"
        )
        garage.put("model.bin", b"newer")
        assert kernel.run(cell).result == "'newer'"
    key = shared.http("POST", "keys", json={"name": "guest", "targets": ["local"]}).json()["key"]
    asked = shared.http("POST", "blobs/bucket", token=key, json={"path": "s3://tests/data"})
    assert asked.status_code == 403


def test_a_changed_object_gets_a_new_digest_and_a_bad_path_is_refused(garage, tmp_path):
    def list_files(pattern):
        digest = spool_manifest(pattern, settings_of(garage), Spool(tmp_path))
        return {e[0]: e[1] for e in json.loads((Spool(tmp_path).folder / digest).read_bytes())}

    garage.put("set/one", b"1")
    before = list_files("s3://tests/set/:in")
    garage.put("set/one", b"2")
    assert list(before) == ["in/one"] and before != list_files("s3://tests/set:in")
    assert list(list_files("s3://tests/set/one:other")) == ["other"]
    for pattern, complaint in {
        "s3://tests/se": "no such object",
        "s3://tests/set:../out": "not a place",
        "s3://absent/set": "Create the bucket",
        "s3://": "write s3://BUCKET",
    }.items():
        with pytest.raises(InvalidRequestError, match=complaint):
            list_files(pattern)


def test_a_result_that_spans_slots_and_uploads_comes_back_the_same(folder, tmp_path):
    async def leave_and_collect():
        job = Job("job_1", tmp_path, lambda job: None)
        job.outbox.mkdir()
        parcel, urls = Parcel(lambda: False), folder.sign_parcel(MACHINE.id)
        for size in (1000, len(content)):
            (job.outbox / "7").write_bytes(content[:size])
            await parcel.add(urls, {job.id: job}, {})
        job.journal.delete()
        index = read_index(folder, MACHINE)
        assert len(index.files["job_1"]["7"]) == 3
        link, offsets = ParcelLink(folder, MACHINE, index), range(0, len(content), PIECE_BYTES)
        await link.receive()
        for offset in offsets:
            link.send(encode("read", job=job.id, number=7, offset=offset))
        return b"".join([Decoder().feed(await link.receive())[0].body for _ in offsets])

    content = os.urandom(17 << 20)
    assert asyncio.run(leave_and_collect()) == content


@pytest.mark.parametrize(
    "index",
    [
        b"{",
        b'{"format": 2}',
        b'{"files": {"job_1": {"0": [["../../inputs", 0, 1]]}}}',
        b'{"files": {"job_1": {"0": [[0, -1, 1]]}}}',
        b'{"files": {"../job": {}}}',
    ],
)
def test_an_index_that_makes_no_sense_is_refused(folder, index):
    presigned.put(folder.sign_parcel(MACHINE.id)[-1], len(index), [index])
    with pytest.raises(ValueError, match=r"Expected|truncated"):
        read_index(folder, MACHINE)


def test_only_what_we_put_there_is_pruned(garage, folder, monkeypatch):
    root = folder.url.removeprefix("s3://tests/")
    theirs = {f"{root}notes", f"{root}inputs/owner/mine.csv", f"work/inputs/owner/{'a' * 64}"}
    theirs |= {"work/junglegrid/another/parcels/mac_done/0", f"{root}parcels/mac_awaited/0"}
    fresh = {f"{root}inputs/owner/{'a' * 64}", f"{root}parcels/mac_unknown/index"}
    for key in (*theirs, *fresh, f"{root}parcels/mac_done/0"):
        garage.put(key, b"x")
    for key in (f"{root}inputs/owner/{'b' * 64}", f"{root}notes"):
        garage.client.create_multipart_upload(Bucket="tests", Key=key)
    before = garage.objects().keys()
    folder.prune({"mac_awaited"}, {"mac_awaited", "mac_done"})
    assert before - garage.objects().keys() == {f"{root}parcels/mac_done/0"}
    before, later = garage.objects().keys(), time.time() + KEPT_S + 3600
    monkeypatch.setattr(
        "jupyter_junglegrid.orchestrator.bucket.folder.time", SimpleNamespace(time=lambda: later)
    )
    folder.prune({"mac_awaited"}, set())
    assert before - garage.objects().keys() == fresh
    (unfinished,) = garage.client.list_multipart_uploads(Bucket="tests", Prefix=root)["Uploads"]
    assert unfinished["Key"] == f"{root}notes"


def test_a_large_input_goes_in_parts_and_a_stopped_one_leaves_none(garage, folder, tmp_path):
    def stop(size):
        raise OSError("stopped")

    (path := tmp_path / "input").write_bytes(content := os.urandom(9 << 20))
    with pytest.raises(OSError, match=r"stopped"):
        folder.upload("large", path, stop)
    root = folder.url.removeprefix("s3://tests/")
    assert "Uploads" not in garage.client.list_multipart_uploads(Bucket="tests", Prefix=root)
    folder.upload("large", path, lambda size: None)
    assert b"".join(presigned.get(folder.sign_get("large"))) == content
