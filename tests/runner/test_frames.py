import contextlib
import inspect
import os
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_junglegrid.runner.journal import Journal
from jupyter_junglegrid.runner.links.connection import Connection
from jupyter_junglegrid.runner.protocol.commands import Command
from jupyter_junglegrid.runner.protocol.frames import (
    Decoder,
    Frame,
    ProtocolError,
    encode,
    starts_with_frame,
)

FRAMES = st.builds(
    Frame, st.text(), st.dictionaries(st.sampled_from("abc"), st.text()), st.binary()
)


@given(st.lists(FRAMES), st.integers(1, 40))
def test_frames_survive_being_cut_anywhere(frames, size):
    stream = b"".join(encode(kind, body, **fields) for kind, fields, body in frames)
    decoder = Decoder()
    pieces = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [frame for piece in pieces for frame in decoder.feed(piece)] == frames


@given(st.binary(max_size=30))
def test_any_header_gives_a_frame_or_a_protocol_error(header):
    with contextlib.suppress(ProtocolError):
        (frame,) = Decoder().feed(b"JG" + len(header).to_bytes(4) + bytes(4) + header)
        assert isinstance(frame.kind, str)


def test_an_oversized_frame_is_refused_before_its_body_arrives():
    with pytest.raises(ProtocolError, match="limit"):
        Decoder(100).feed(encode("x", bytes(101))[:10])


def test_a_journal_drops_a_record_that_a_crash_cut_short(tmp_path):
    path = tmp_path / "job.jsonl"
    Journal(path, lambda: None).append("stdout", text="a")
    whole = path.read_bytes()
    path.write_bytes(whole + b'{"kind":"ended","rea')
    journal = Journal(path, lambda: None)
    assert (journal.repair(), path.read_bytes()) == (False, whole)
    journal.append("ended")
    assert journal.repair()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_journal_on_a_full_disk_still_delivers_the_jobs_end(tmp_path):
    (tmp_path / "job.jsonl").symlink_to("/dev/full")
    journal = Journal(tmp_path / "job.jsonl", lambda: None)
    journal.append("ended")
    assert journal.write_error.strerror == "No space left on device"
    assert journal.read(0, journal.size).startswith(b'{"kind":"ended"')


@pytest.mark.parametrize("number", [b"NaN", b"-Infinity", b"1e999"])
def test_a_number_that_json_does_not_have_is_refused(number):
    header = b'{"kind": "x", "a": %s}' % number
    with pytest.raises(ProtocolError, match="not JSON"):
        Decoder().feed(b"JG" + len(header).to_bytes(4) + bytes(4) + header)


def test_a_frames_kind_is_told_from_its_first_bytes():
    assert starts_with_frame(encode("input", b"x", number=1), "input")
    others = (encode("inputs"), encode("sync", encode("input")), b"")
    assert not any(starts_with_frame(data, "input") for data in others)


@pytest.mark.parametrize("shape", typing.get_args(Command), ids=lambda shape: shape.__name__)
def test_the_runner_takes_each_command_with_just_the_fields_that_it_is_sent(shape):
    fields = typing.get_type_hints(shape)
    for kind in typing.get_args(fields.pop("kind")):
        taken = inspect.signature(getattr(Connection, f"_on_{kind}")).parameters
        assert taken.keys() - {"self", "body", "_"} == fields.keys()
