"""Bytes from a machine that is not trusted, or that were damaged on the way."""

import collections
import contextlib
import io
import os
import pickle
import random
import sys
import types

import numpy as np
import pandas as pd
import psutil
import pytest

from jupyter_junglegrid.runner.values import (
    CannotTravelError,
    UntrustedError,
    arrays,
    functions,
    layout,
    modules,
    standard,
    tables,
    unpack,
)
from tests.runner.values import samples
from tests.runner.values.sides import from_bytes, to_bytes


class Call:
    def __init__(self, function, *arguments, state=None):
        self._reduction = function, arguments, state

    def __reduce__(self):
        return self._reduction


def framed(data):
    return layout.write_header([], len(data)) + data


def forged(value):
    return framed(pickle.dumps(value, 5))


def name(module, attribute):
    texts = (text.encode() for text in (module, attribute))
    return b"".join(pickle.SHORT_BINUNICODE + bytes([len(t)]) + t for t in texts) + b"\x93"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda call: call,
        lambda call: {"loss": 0.1, "more": [call]},
        lambda call: np.array([call]),
        lambda call: pd.DataFrame({"a": [call]}),
    ],
)
def test_nothing_is_run(wrap, tmp_path):
    data = to_bytes(wrap(Call(os.mkdir, str(tmp_path / "ran"))))
    with pytest.raises(UntrustedError, match=r"posix\.mkdir.*--trust"):
        from_bytes(data)
    assert not (tmp_path / "ran").exists()
    from_bytes(data, is_trusted=True)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("target", "attribute"),
    [(pd.Series([1]), "_mgr"), (pd.Series([1]), "sum"), (collections.OrderedDict(), "unit")],
)
def test_only_a_tables_free_attributes_are_set(target, attribute):
    with pytest.raises(CannotTravelError, match="a table's attributes"):
        tables.add_attributes(target, {attribute: 1})


def test_nothing_is_imported(tmp_path, monkeypatch):
    (tmp_path / "bait.py").write_text("x = 1")
    monkeypatch.syspath_prepend(tmp_path)
    for data in (
        framed(name("bait", "x") + b"."),
        framed(b"cbait\nx\n."),
        framed(b"(ibait\nx\n."),
        forged(Call(modules.imported, "bait", [])),
        forged(Call(functions.module_globals, "bait")),
        framed(name(arrays.__name__, "library") + b"\x8c\x04bait\x85R."),
    ):
        with pytest.raises(UntrustedError):
            from_bytes(data)
    assert "bait" not in sys.modules


@pytest.mark.parametrize(
    "data",
    [
        forged(Call(layout.namespace)),
        forged(Call(bytes, 10**10)),
        forged(Call(standard.record, state={"a": 1})),
        framed(name(arrays.__name__, "scalar.__globals__") + b"."),
        framed(b"N" + pickle.LONG_BINPUT + b"\xff\xff\xff\x7f."),
    ],
    ids=["namespace", "calling a type", "build", "dotted name", "huge memo"],
)
def test_only_forms_are_called(data):
    with pytest.raises(UntrustedError):
        from_bytes(data)


_OBJECT = Call(arrays.simple_dtype, "|O")
_HOLDS_OBJECT = Call(arrays.structured_dtype, ["a"], [_OBJECT], [0], [None], 8, False)
_BYTE = Call(arrays.simple_dtype, "|u1")
_OBJECTS = Call(arrays.object_array, (8,), bytes(8))
_LONG = bytes(1 << 16)
_ENDLESS = Call(tables.range_index, Call(standard.integer_range, 0, 10**11, 1), None)
_ONE = Call(arrays.raw_array, _BYTE, (1,), False, bytearray(1))


@pytest.mark.parametrize(
    "value",
    [
        Call(arrays.raw_array, _OBJECT, (1,), False, bytearray(b"A" * 8)),
        Call(arrays.raw_array, _HOLDS_OBJECT, (1,), False, bytearray(b"A" * 8)),
        Call(arrays.raw_array, _BYTE, (8,), False, _OBJECTS),
        Call(arrays.raw_array, _BYTE, (9,), False, bytearray(8)),
        Call(arrays.raw_array, _BYTE, (-1, -8), False, bytearray(8)),
        Call(arrays.scalar, _OBJECT, b"A" * 8),
        Call(arrays.simple_dtype, "i8,O"),
        Call(arrays.object_array, (10**10,), b""),
        Call(arrays.array_view, "memmap", _ONE),
        Call(standard.set_attributes, standard.record, {"a": 1}),
        Call(standard.set_attributes, Call(standard.record), {"__array_interface__": {}}),
        Call(standard.set_attributes, Call(standard.mapping, "ordered"), {"items": 1}),
        Call(arrays.raw_array, Call(arrays.simple_dtype, "|V0"), (10**12,), False, bytearray()),
        Call(standard.named_zone, "../../etc/passwd"),
        Call(standard.default_mapping, standard.record),
        Call(standard.fraction, "1e999999999", 1),
        Call(tables.frame, [_ONE], _ENDLESS, _ENDLESS, {}),
        Call(tables.category_dtype, _ENDLESS, False),
        [Call(standard.typed_array, "B", _LONG) for _ in range(1000)],
    ],
)
def test_forms_refuse_what_would_forge_a_pointer_or_fill_memory(value):
    with pytest.raises(CannotTravelError, match="damaged"):
        from_bytes(forged(value))


@pytest.mark.parametrize(
    "key",
    [b")" + b"\x85" * 500_000, b")\x94" + b"".join(b"h%c\x86\x94" % n for n in range(100))],
    ids=["deep", "doubling"],
)
def test_a_tuple_that_could_not_be_hashed_is_refused(key):
    with pytest.raises(CannotTravelError, match="too nested"):
        from_bytes(framed(b"}" + key + b"Ns."))


@pytest.mark.parametrize("size", [2 << 30, 1 << 50, 2**64 - 1])
def test_a_false_size_takes_no_memory(size):
    length = size.to_bytes(8, "little")
    process = psutil.Process()
    for data in (
        layout.write_header([layout.Block(layout.FOR_NUMPY, size, None)], 2) + b"N.",
        layout.write_header([], size) + pickle.BINBYTES8 + length + bytes(1 << 17),
        framed(pickle.BYTEARRAY8 + length + b"."),
        b"JGVALUE1" + length + length,
    ):
        before = process.memory_info().rss
        with pytest.raises(CannotTravelError) as caught:  # It keeps what was allocated alive.
            from_bytes(data)
        assert process.memory_info().rss - before < 32 << 20, caught


@pytest.mark.parametrize("is_trusted", [False, True])
def test_a_short_file_never_gives_a_value(is_trusted):
    data = to_bytes([np.arange(520), collections.deque("abc"), b"x" * 70_000])
    for length in (*range(60), *range(4150, 4600), *range(len(data) - 20, len(data))):
        with pytest.raises(CannotTravelError, match="cut short"):
            from_bytes(data[:length], is_trusted=is_trusted)


def test_special_attributes_need_trust():
    data = to_bytes(types.SimpleNamespace(__array_interface__={}))
    assert from_bytes(data, is_trusted=True).__array_interface__ == {}
    with pytest.raises(UntrustedError):
        from_bytes(data)


def test_the_files_own_error_is_not_blamed_on_the_value():
    class Dropping(io.BytesIO):
        def readinto(self, buffer):
            if self.tell():
                raise ConnectionResetError
            return super().readinto(buffer)

    with pytest.raises(ConnectionResetError):
        unpack(Dropping(to_bytes(1)), {}, is_trusted=True)


def test_another_kind_of_file_is_refused():
    with pytest.raises(CannotTravelError, match="not a value packed by this version"):
        from_bytes(pickle.dumps("x" * 100), is_trusted=True)


@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_value_or_our_own_error():
    namespace, chance, refused = {}, random.Random(0), 0
    exec(samples.PRELUDE, namespace)
    for expression in (*samples.PLAIN, *samples.ARRAYS, *samples.SCALARS, *samples.TABLES):
        data = to_bytes(eval(expression, namespace))
        for _ in range(15):
            changed = bytearray(data)
            changed[-chance.randint(1, min(len(data), 600))] = chance.randrange(256)
            refused += 1
            with contextlib.suppress(CannotTravelError):
                from_bytes(changed)
                refused -= 1
    assert refused > 1000
