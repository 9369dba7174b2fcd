"""Forms for pandas, whose own pickles are tied to its version. They suit pandas 1.5 and later."""

from __future__ import annotations

import contextlib
import datetime as dt
import zoneinfo
from collections.abc import Callable
from typing import Any

from .arrays import is_array
from .forms import Reduction, form, is_from, library, require
from .standard import portable_zone
from .views import is_table

_ZONE = (dt.timezone, zoneinfo.ZoneInfo, type(None))
_MASKED = {"b": "BooleanArray", "i": "IntegerArray", "u": "IntegerArray", "f": "FloatingArray"}
# Pandas warns about a frame in more pieces than this, so a wider one is copied together.
_MAX_SEPARATE_COLUMNS = 100


@form(list, object, object, dict)
def frame(arrays: list[Any], columns: Any, index: Any, attrs: dict[Any, Any]) -> Any:
    _require_indexes(columns, index)
    require(all(len(_checked(array)) == len(index) for array in arrays), "a column's length")
    pandas = library("pandas")
    result = pandas.DataFrame(
        {position: _wrap(pandas.Series, array) for position, array in enumerate(arrays)},
        index=pandas.RangeIndex(len(index)),
        copy=len(arrays) > _MAX_SEPARATE_COLUMNS,
    )
    result.columns, result.index, result.attrs = columns, index, attrs
    return result


@form(object, object, object, dict)
def matrix_frame(matrix: Any, columns: Any, index: Any, attrs: dict[Any, Any]) -> Any:
    _require_indexes(columns, index)
    require(is_array(matrix) and matrix.shape == (len(index), len(columns)), "a frame's shape")
    result = library("pandas").DataFrame(matrix, index, columns, copy=False)
    result.attrs = attrs
    return result


@form(object, object, object, dict)
def series(array: Any, index: Any, name: Any, attrs: dict[Any, Any]) -> Any:
    _require_indexes(index)
    result = _wrap(library("pandas").Series, array)
    result.index, result.name, result.attrs = index, name, attrs
    return result


@form(object, dict)
def add_attributes(table: Any, attributes: dict[str, Any]) -> None:
    are_free = all(_is_free(table, name) for name in attributes)
    require(is_table(table) and are_free, "a table's attributes")
    vars(table).update(attributes)


def added_attributes(value: Any) -> dict[str, Any]:
    """Return what the user has set on a table, as with ``frame.name = "train"``."""
    pairs = getattr(value, "__dict__", {}).items()
    return {name: each for name, each in pairs if _is_free(value, name)}


def _is_free(table: object, name: object) -> bool:
    return type(name) is str and name[:1] != "_" and not hasattr(type(table), name)


@form(object, object, object)
def flat_index(array: Any, name: Any, frequency: Any) -> Any:
    result = _wrap(library("pandas").Index, array)
    result.name = name
    if frequency is not None:
        with contextlib.suppress(ValueError):  # Versions disagree on what a day is.
            result.freq = _checked_offset(frequency)
    return result


@form(range, object)
def range_index(numbers: range, name: Any) -> Any:
    return library("pandas").RangeIndex(numbers.start, numbers.stop, numbers.step, name=name)


@form(list, list, list)
def multi_index(levels: list[Any], codes: list[Any], names: list[Any]) -> Any:
    require(all(is_array(_checked(each)) for each in codes), "the codes of an index")
    indexes = [flat_index(level, None, None) for level in levels]
    return library("pandas").MultiIndex(indexes, codes, names=names)


@form(object, bool)
def category_dtype(categories: Any, is_ordered: bool) -> Any:
    index = None if categories is None else flat_index(categories, None, None)
    return library("pandas").CategoricalDtype(index, is_ordered)


@form(object, object)
def categorical(codes: Any, dtype: Any) -> Any:
    require(
        is_array(_checked(codes)) and is_from(dtype, "pandas", "CategoricalDtype"), "categories"
    )
    return library("pandas").Categorical.from_codes(codes, dtype=dtype)


@form(object, object)
def nullable(values: Any, mask: Any) -> Any:
    require(is_array(values) and is_array(mask) and values.shape == mask.shape, "a mask")
    return getattr(library("pandas").arrays, _MASKED[values.dtype.kind])(values, mask)


@form(object, bool)
def strings(objects: Any, is_default: bool) -> Any:
    """``is_default`` marks pandas 3's ``str``. Earlier versions keep such columns as objects."""
    require(is_array(objects) and objects.dtype == object, "a column of strings")
    require(all(type(item) in (str, float) for item in objects), "a column of strings")
    pandas = library("pandas")
    if is_default and int(pandas.__version__.partition(".")[0]) < 3:
        return objects
    return pandas.array(objects, dtype="str" if is_default else "string")


@form(object, bool)
def stored_strings(objects: Any, is_python: bool) -> Any:
    """Strings whose storage was chosen, and is not the one that pandas would choose."""
    return strings(objects, False).astype("string[python]" if is_python else "string[pyarrow]")


@form(object, _ZONE)
def times(values: Any, zone: Any) -> Any:
    """Moments or durations; with a zone, the moments are in UTC."""
    require(is_array(values) and values.dtype.kind in "mM", "a column of times")
    array = _wrap(library("pandas").Index, values).array
    return array if zone is None else array.tz_localize("UTC").tz_convert(_pandas_zone(zone))


@form(object, object)
def periods(ordinals: Any, frequency: Any) -> Any:
    require(is_array(ordinals) and ordinals.dtype == "i8", "a column of periods")
    pandas = library("pandas")
    return pandas.arrays.PeriodArray(ordinals, pandas.PeriodDtype(_checked_offset(frequency)))


@form(object, object, str)
def intervals(left: Any, right: Any, closed: str) -> Any:
    arrays = library("pandas").arrays
    return arrays.IntervalArray.from_arrays(_checked(left), _checked(right), closed)


@form(object)
def only_item(array: Any) -> Any:
    return _checked(array)[0]


@form(object, object, str)
def interval(left: Any, right: Any, closed: str) -> Any:
    return library("pandas").Interval(left, right, closed)


@form(bool)
def missing(is_time: bool) -> Any:
    return library("pandas").NaT if is_time else library("pandas").NA


@form(str, int, bool, dict)
def offset(class_name: str, count: int, is_normalized: bool, options: dict[str, Any]) -> Any:
    offsets = library("pandas").offsets
    cls = vars(offsets).get(class_name)
    if not (isinstance(cls, type) and issubclass(cls, offsets.BaseOffset)):
        raise TypeError(f"this version of pandas has no offset {class_name[:40]!r}")
    require(all(map(_is_offset_option, options.values())), "the options of an offset")
    return cls(count, normalize=is_normalized, **options)


@form(object)
def dtype_of(array: Any) -> Any:
    return _checked(array).dtype


def _is_offset_option(value: object) -> bool:
    return isinstance(value, (int, float, str, tuple, dt.time, dt.timedelta, type(None)))


def _checked(array: Any) -> Any:
    is_extension = is_from(array, "pandas.api.extensions", "ExtensionArray")
    require((is_array(array) or is_extension) and array.ndim == 1, "a column")
    return array


def _checked_offset(frequency: Any) -> Any:
    require(isinstance(frequency, library("pandas").offsets.BaseOffset), "a frequency")
    return frequency


def _require_indexes(*indexes: Any) -> None:
    require(all(is_from(index, "pandas", "Index") for index in indexes), "an index")


def _wrap(cls: Any, array: Any) -> Any:
    # Left to itself, pandas would look for strings and dates among objects.
    is_objects = is_array(_checked(array)) and array.dtype.kind == "O"
    return cls(array, dtype=object if is_objects else None, copy=False)


def _pandas_zone(zone: Any) -> Any:
    """Given a name, each version of pandas picks the library that it works best with."""
    return getattr(zone, "key", zone)


def _array_of(column: Any) -> Any:
    """Return a series' or index's data as a new view, so that no two forms share one."""
    return column.to_numpy()[:] if is_from(column.dtype, "numpy", "dtype") else column.array[:]


def _reduce_frame(value: Any) -> Reduction:
    labels = value.columns, value.index, value.attrs
    # Only private parts tell whether to_numpy would copy. Without them, columns do as well.
    if getattr(getattr(value, "_mgr", None), "nblocks", None) == 1:
        dtype = value.dtypes.iloc[0]
        if is_from(dtype, "numpy", "dtype") and dtype.kind in "biufc":
            return matrix_frame, (value.to_numpy()[:], *labels)
    return frame, ([_array_of(column) for _, column in value.items()], *labels)


def _reduce_index(value: Any) -> Reduction:
    pandas = library("pandas")
    if isinstance(value, pandas.RangeIndex):
        return range_index, (range(value.start, value.stop, value.step), value.name)
    if isinstance(value, pandas.MultiIndex):
        codes = [each[:] for each in value.codes]
        return multi_index, (list(map(_array_of, value.levels)), codes, list(value.names))
    has_frequency = isinstance(value, (pandas.DatetimeIndex, pandas.TimedeltaIndex))
    return flat_index, (_array_of(value), value.name, value.freq if has_frequency else None)


def _reduce_nullable(value: Any) -> Reduction:
    dtype = value.dtype.numpy_dtype
    return nullable, (value.to_numpy(dtype, na_value=dtype.type(0)), value.isna())


def _reduce_strings(value: Any) -> Reduction:
    is_default = value.dtype.na_value is not library("pandas").NA
    objects = value.to_numpy(object, copy=True, na_value=float("nan"))
    if not set(map(type, objects)) <= {str, float}:
        objects[:] = [str(item) if isinstance(item, str) else item for item in objects]
    if not is_default and value.dtype.storage != library("pandas").StringDtype().storage:
        return stored_strings, (objects, value.dtype.storage == "python")
    return strings, (objects, is_default)


def _reduce_times(value: Any) -> Reduction:
    zone = portable_zone(getattr(value, "tz", None))
    values = value.asi8.view(f"{value.dtype.kind}8[{getattr(value, 'unit', 'ns')}]")
    return (times, (values, zone)) if isinstance(zone, _ZONE) else None


def _reduce_offset(value: Any) -> Reduction:
    # The calendar is made from the week mask and the holidays, which are there too.
    options = {name: each for name, each in value.kwds.items() if name != "calendar"}
    if not all(map(_is_offset_option, options.values())):
        return None
    return offset, (type(value).__name__, int(value.n), bool(value.normalize), options)


def _reduce_category_dtype(value: Any) -> Reduction:
    categories = None if value.categories is None else _array_of(value.categories)
    return category_dtype, (categories, bool(value.ordered))


def _reduce_scalar(value: Any) -> Reduction:
    return only_item, (library("pandas").array([value]),)


def _reduce_dtype(value: Any) -> Reduction:
    return dtype_of, (library("pandas").array([], dtype=value),)


_REDUCERS: dict[str, Callable[[Any], Reduction]] = {
    "DataFrame": _reduce_frame,
    "Series": lambda v: (series, (_array_of(v), v.index, v.name, v.attrs)),
    "Index": _reduce_index,
    "Categorical": lambda v: (categorical, (v.codes[:], v.dtype)),
    "CategoricalDtype": _reduce_category_dtype,
    "BaseMaskedArray": _reduce_nullable,
    "BaseStringArray": _reduce_strings,
    "ArrowStringArray": _reduce_strings,
    "DatetimeArray": _reduce_times,
    "TimedeltaArray": _reduce_times,
    "PeriodArray": lambda v: (periods, (v.asi8[:], v.freq)),
    "IntervalArray": lambda v: (intervals, (_array_of(v.left), _array_of(v.right), v.closed)),
    "Interval": lambda v: (interval, (v.left, v.right, v.closed)),
    "NaTType": lambda v: (missing, (True,)),
    "NAType": lambda v: (missing, (False,)),
    "BaseOffset": _reduce_offset,
    **dict.fromkeys(("Timestamp", "Timedelta", "Period"), _reduce_scalar),
    **dict.fromkeys(("BaseMaskedDtype", "StringDtype", "DatetimeTZDtype"), _reduce_dtype),
}


def reduce_pandas(value: Any) -> Reduction:
    if not getattr(getattr(value, "_flags", None), "allows_duplicate_labels", True):
        return None
    for cls in type(value).__mro__:
        if cls.__name__ in _REDUCERS:
            reduction = _REDUCERS[cls.__name__](value)
            added = is_table(value) and added_attributes(value)
            if reduction and added:
                return (*reduction, added, None, None, add_attributes)
            return reduction
    return None
