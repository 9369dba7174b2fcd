"""Data within one process: properties, identity, memory and what is said of it."""

import collections
import datetime as dt
import io
import json
import tracemalloc

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from jupyter_junglegrid.runner.values import estimate_size, pack, preview, unpack
from tests.runner.values import samples
from tests.runner.values.sides import from_bytes, round_trip, to_bytes

MB = 1 << 20

_keys = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.complex_numbers(allow_nan=False),
    st.text(),
    st.binary(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.dates(),
    st.times(),
    st.datetimes(),
    st.timedeltas(),
    st.uuids(),
)
_plain = st.recursive(
    _keys | st.sets(_keys) | st.frozensets(_keys),
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.lists(inner).map(collections.deque)
        | st.dictionaries(_keys, inner)
        | st.dictionaries(_keys, inner).map(collections.OrderedDict)
    ),
    max_leaves=12,
)


@given(_plain, st.booleans())
def test_plain_data_is_unchanged(value, is_trusted):
    result = round_trip(value, is_trusted=is_trusted)
    assert result == value and type(result) is type(value)


@settings(max_examples=60)
@given(st.data())
def test_any_view_of_any_array_is_unchanged(data):
    dtype = data.draw(arrays.nested_dtypes(max_leaves=3))
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=30))
    noise = np.random.default_rng(0).bytes(int(np.prod(shape)) * dtype.itemsize)
    whole = np.ndarray(shape, dtype, noise)
    index = data.draw(arrays.basic_indices(shape, allow_ellipsis=False))
    index = index if isinstance(index, tuple) else (index,)
    view = whole[(*index, ...)]
    view = view.T if data.draw(st.booleans()) else view
    result = round_trip(view)
    assert (result.dtype, result.shape, result.tobytes()) == (
        view.dtype,
        view.shape,
        view.tobytes(),
    )
    assert result.flags.writeable and result.flags.aligned


@pytest.mark.parametrize("expression", samples.TABLES, ids=lambda text: text[:70])
def test_tables_are_exactly_the_same_under_one_version(expression):
    namespace = {}
    exec(samples.PRELUDE, namespace)
    value = eval(expression, namespace)
    result = round_trip(value)
    if isinstance(value, pd.Index):
        pd.testing.assert_index_equal(result, value, exact=True)
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(result, value, check_index_type=True)
    else:
        pd.testing.assert_frame_equal(result, value, check_index_type=True, check_column_type=True)


@pytest.mark.filterwarnings("error")
def test_a_broadcast_array_travels_without_a_warning():
    assert round_trip(np.broadcast_arrays(np.ones(1), np.zeros(2))[0]).tolist() == [1, 1]


@pytest.mark.parametrize("rows", [3, 3000])
def test_tables_arrive_writable(rows):
    mixed = pd.DataFrame({"n": range(rows), "t": pd.date_range("2020", periods=rows), "s": "a"})
    for frame in round_trip([mixed, mixed[["n"]]]):
        frame.iloc[0] = frame.iloc[1]
        assert frame["n"].tolist()[:2] == [1, 1]


def test_looking_at_a_table_does_not_change_its_bytes():
    frame = pd.DataFrame({"k": pd.Categorical(list("aab")), "s": list("xyz"), "v": [1, 2, 3.0]})
    before = to_bytes(frame)
    repr(frame), frame.describe(), frame.groupby("k")["v"].sum(), frame.loc[1, "s"]
    assert to_bytes(frame) == before
    frame.loc[1, "v"] = 0
    assert to_bytes(frame) != before


def test_a_zone_from_dateutil_becomes_the_standard_one():
    moment = dt.datetime(2024, 7, 1, tzinfo=dateutil.tz.gettz("Europe/Paris"))
    result = round_trip(moment)
    assert (result, result.tzinfo.key) == (moment, "Europe/Paris")


def test_strings_of_any_length():
    words = np.array(["a", None], np.dtypes.StringDType(na_object=None))
    assert (round_trip(words).dtype, round_trip(words).tolist()) == (words.dtype, ["a", None])


@pytest.mark.parametrize("is_trusted", [False, True])
def test_shared_and_cyclic_references_are_kept(is_trusted):
    array, holder, ordered = np.zeros(1000), np.empty(1, object), collections.OrderedDict()
    loop = ([array, array, holder, ordered],)
    loop[0].append(loop)
    holder[0], ordered["self"] = holder, ordered
    result = round_trip(loop, is_trusted=is_trusted)
    first, second, holder, ordered, inner = result[0]
    assert first is second and holder[0] is holder and ordered["self"] is ordered
    assert inner is result


def test_a_long_list_is_packed_without_a_call_for_each_item(monkeypatch):
    from jupyter_junglegrid.runner.values import packing  # noqa: PLC0415

    monkeypatch.setattr(packing._Pickler, "reducer_override", lambda *_: pytest.fail("slow path"))
    value = [{"n": n, "x": n / 2, "s": str(n)} for n in range(20_000)]
    assert round_trip(value) == value


class Dribble(io.BytesIO):
    def readinto(self, buffer):
        return super().readinto(memoryview(buffer)[:7])


@pytest.mark.parametrize("is_trusted", [False, True])
def test_values_are_read_one_after_another_from_a_slow_file(is_trusted):
    file = Dribble(to_bytes([np.arange(1000), "a"]) + to_bytes("next"))
    assert unpack(file, {}, is_trusted=is_trusted)[0].sum() == 499500
    assert unpack(file, {}, is_trusted=is_trusted) == "next"


class Holder:
    def __init__(self, data):
        self.data = data


def _peak_while(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ones(8 * MB),
        lambda: np.ones((2, 8 * MB))[:, ::2],
        lambda: Holder(np.ones((8, MB)).T),
        lambda: pd.DataFrame({"a": np.ones(4 * MB), "b": np.ones(4 * MB, int)}),
        lambda: pd.DataFrame(np.ones((MB, 8))),
        lambda: bytes(64 * MB),
    ],
    ids=["array", "strided", "in an object", "frame", "matrix frame", "bytes"],
)
def test_large_data_is_not_copied(make, tmp_path):
    value, path = make(), tmp_path / "value"
    with path.open("wb") as file:
        _, packing_peak = _peak_while(lambda: file.writelines(pack(value, {}).pieces()))
    with path.open("rb") as file:
        is_trusted = isinstance(value, Holder)
        _, unpacking_peak = _peak_while(lambda: unpack(file, {}, is_trusted=is_trusted))
    assert packing_peak < 10 * MB
    assert 64 * MB <= unpacking_peak < 66 * MB
    assert 0.9 < estimate_size(value) / path.stat().st_size < 1.1


@pytest.mark.parametrize(
    "make",
    [
        lambda: [n / 2 for n in range(50_000)],
        lambda: {f"key {n}": [n, "text" * 20 + str(n)] for n in range(5000)},
        lambda: [np.zeros(1000)] * 5000,
        lambda: {"small": list(range(100)), "large": [np.zeros(1000) for _ in range(500)]},
        lambda: pd.DataFrame({"text": [f"{n:200}" for n in range(5000)]}),
    ],
)
def test_estimates_are_near(make):
    value = make()
    assert 1 / 3 < estimate_size(value) / pack(value, {}).size < 3


def test_a_huge_value_is_measured_without_being_walked():
    loop = [np.broadcast_to(np.uint8(0), (10**12,))]
    loop.append(loop)
    assert 10**12 <= estimate_size(Holder(loop)) < 10**12 + 1000


class Unshowable:
    def __repr__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (None, None),
        (np.bool_(True), True),
        (np.int8(3), 3),
        (np.float32(0.5), 0.5),
        (np.longdouble(0.5), 0.5),
        (np.array([0.25]), 0.25),
        (float("nan"), "nan"),
        (np.float64("-inf"), "-inf"),
        (np.str_("é\ud800"), "é?"),
        ("x" * 1000, "x" * 79 + "…"),
        (np.datetime64("2020-01-01T00:00:00.000000001"), "2020-01-01T00:00:00.000000001"),
        (np.zeros((2, 3), "f4"), "ndarray (2, 3) float32"),
        (pd.DataFrame({"a": [1, 2]}), "DataFrame (2, 1)"),
        (list(range(100)), "[0, 1, 2, 3, 4, 5, ...]"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_previews(value, shown):
    result = preview(value)
    assert result == shown and type(result) is type(shown)
    json.dumps(result, allow_nan=False, ensure_ascii=False).encode()


def test_a_preview_never_fails():
    assert "Unshowable" in preview(Unshowable())
    assert "int" in preview(10**5000)


def test_a_pack_can_be_read_again():
    packed = pack({"a": np.arange(5000)[::2]}, {})
    first, second = (b"".join(packed.pieces()) for _ in range(2))
    assert first == second and from_bytes(second)["a"][-1] == 4998
