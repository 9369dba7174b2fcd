"""Forms for NumPy's arrays, scalars and dtypes, which are the same under NumPy 1 and 2."""

from __future__ import annotations

import gc
import math
import re
from collections.abc import Iterator
from typing import Any

from .forms import Reduction, form, is_from, library, require, require_shape
from .layout import FOR_NUMPY, MAX_VIEWED_BYTES, Block, split

# A smaller array costs less inside the pickle than as a block.
_MIN_BLOCK_BYTES = 4096
_MAX_EMPTY_ITEMS = 1 << 16
_NPY_ARRAY_WRITEABLE = 0x400
_SIMPLE_DTYPE = re.compile(r"[<>|=][biufcmMOSUV]\d{0,10}(\[\w{1,16}\])?")


@form(str)
def simple_dtype(code: str) -> Any:
    require(_SIMPLE_DTYPE.fullmatch(code), "a dtype")
    return library("numpy").dtype(code)


@form(object, tuple)
def shaped_dtype(base: Any, shape: tuple[int, ...]) -> Any:
    require_shape(shape)
    return library("numpy").dtype((_checked_dtype(base), shape))


@form(list, list, list, list, int, bool)
def structured_dtype(
    names: list[str],
    formats: list[Any],
    offsets: list[int],
    titles: list[Any],
    size: int,
    is_aligned: bool,
) -> Any:
    fields = {"names": names, "formats": list(map(_checked_dtype, formats)), "offsets": offsets}
    return library("numpy").dtype({**fields, "titles": titles, "itemsize": size}, is_aligned)


@form(object)
def scalar_type(dtype: Any) -> Any:
    return _checked_dtype(dtype).type


@form(object, tuple, bool, object)
def raw_array(dtype: Any, shape: tuple[int, ...], is_transposed: bool, data: Any) -> Any:
    require_shape(shape)
    require(not _checked_dtype(dtype).hasobject, "objects as raw bytes")
    require(type(data) is bytearray or (is_array(data) and data.dtype == "u1"), "array data")
    require(math.prod(shape) * dtype.itemsize == len(data), "the size of an array")
    require(dtype.itemsize or math.prod(shape) <= _MAX_EMPTY_ITEMS, "endless items of no size")
    numpy = library("numpy")
    # Unlike the constructor, frombuffer stops a bytearray from being resized under the array.
    array = numpy.ndarray(shape, dtype, numpy.frombuffer(data, "u1"))
    array = array.T if is_transposed else array
    # A view names the array that owns its memory, which must be this one for it to travel as one.
    return array.copy("K") if len(data) <= MAX_VIEWED_BYTES else array


@form(object, object, tuple, tuple, int, bool)
def strided_view(
    base: Any,
    dtype: Any,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    offset: int,
    is_writeable: bool,
) -> Any:
    require_shape(shape)
    require(
        is_array(base) and not (base.dtype.hasobject or _checked_dtype(dtype).hasobject), "view"
    )
    require(math.prod(shape) <= max(base.nbytes, 1), "a view of more than there is")
    # NumPy checks that it stays within the memory.
    view = library("numpy").ndarray(shape, dtype, base, offset, strides)
    view.flags.writeable &= is_writeable
    return view


@form(object, tuple)
def set_flags(array: Any, flags: tuple[bool, bool]) -> None:
    require(is_array(array) and list(map(type, flags)) == [bool, bool], "an array's flags")
    array.flags.writeable &= flags[0]
    array.flags.aligned &= flags[1]


@form(tuple, bytes)
def object_array(shape: tuple[int, ...], padding: bytes) -> Any:
    """Its items come later, as they may refer to it. A byte for each proves that the size is."""
    require_shape(shape)
    require(math.prod(shape) == len(padding), "the size of an array")
    return library("numpy").empty(shape, object)


@form(object, list)
def fill_objects(array: Any, items: list[object]) -> None:
    require(is_array(array) and array.dtype == object and array.size == len(items), "array items")
    flat, nan = array.reshape(-1), library("numpy").nan
    for index, item in enumerate(items):
        # Pandas marks what is missing with this one object, which code tests for with `is`.
        flat[index] = nan if type(item) is float and math.isnan(item) else item


@form(tuple, list, list)
def record_array(shape: tuple[int, ...], names: list[str], columns: list[Any]) -> Any:
    """A structured array that has objects among its fields."""
    require_shape(shape)
    require(len(names) == len(columns) > 0, "the fields of an array")
    require(all(is_array(c) and c.shape[: len(shape)] == shape for c in columns), "array fields")
    fields = [(name, c.dtype, c.shape[len(shape) :]) for name, c in zip(names, columns)]
    array = library("numpy").empty(shape, fields)
    for name, column in zip(names, columns):
        array[name] = column
    return array


@form(object, dict)
def text_array(objects: Any, options: dict[str, Any]) -> Any:
    """NumPy 2's strings of any length, which are objects in NumPy 1."""
    require(is_array(objects) and objects.dtype == object, "an array of strings")
    require(all(type(item) in (str, float, type(None)) for item in objects.flat), "strings")
    dtype = getattr(getattr(library("numpy"), "dtypes", None), "StringDType", None)
    return objects.astype(dtype(**options)) if dtype else objects


# Values that version 0.1 stored name this form.
@form(object, object, object)
def masked_array(data: Any, mask: Any, fill_value: Any) -> Any:
    require(is_array(data) and is_array(mask) and data.shape == mask.shape, "a mask")
    require(is_array(fill_value) and not fill_value.shape, "a fill value")
    return library("numpy.ma").MaskedArray(data, mask, fill_value=fill_value[()])


@form(object, object, object, bool)
def exact_masked_array(data: Any, mask: Any, fill_value: Any, is_hard: bool) -> Any:
    """One that has no mask or no fill value yet prints otherwise than one with the usual ones."""
    module = library("numpy.ma")
    require(type(data) in _plain_classes() and (mask is None or is_array(mask)), "a masked array")
    require(mask is None or mask.shape == data.shape, "a mask")
    require(fill_value is None or (is_array(fill_value) and not fill_value.shape), "a fill value")
    array = module.MaskedArray(data, module.nomask if mask is None else mask, hard_mask=is_hard)
    array._fill_value = fill_value
    return array


@form(object, dict)
def annotated_dtype(dtype: Any, metadata: dict[object, object]) -> Any:
    return library("numpy").dtype(_checked_dtype(dtype), metadata=metadata)


def python_ufunc(function: Any, inputs: int, outputs: int) -> Any:
    return library("numpy").frompyfunc(function, inputs, outputs)


@form(str, object)
def array_view(class_name: str, array: Any) -> Any:
    require(class_name in ("matrix", "recarray") and is_array(array), "a kind of array")
    return array.view(getattr(library("numpy"), class_name))


@form(object, bytes)
def scalar(dtype: Any, data: bytes) -> Any:
    require(not _checked_dtype(dtype).hasobject, "objects as raw bytes")
    return library("numpy").frombuffer(data, dtype, 1)[0]


@form((str, bytes))
def text_scalar(text: str | bytes) -> Any:
    numpy = library("numpy")
    return numpy.str_(text) if isinstance(text, str) else numpy.bytes_(text)


@form(object)
def only_item(array: Any) -> Any:
    require(is_array(array), "a scalar")
    return array[()]


def random_generator(state: dict[str, Any], seed: dict[str, Any] | None) -> Any:
    """Not a form, as NumPy takes a position within the state on trust."""
    random = library("numpy.random")
    bits = getattr(random, state["bit_generator"])(seed and random.SeedSequence(**seed))
    bits.state = state
    return random.Generator(bits)


def legacy_random_state(state: tuple[Any, ...]) -> Any:
    generator = library("numpy.random").RandomState()
    generator.set_state(state)
    return generator


def is_array(value: object) -> bool:
    return type(value) is library("numpy").ndarray


def _plain_classes() -> tuple[type, ...]:
    numpy = library("numpy")
    return numpy.ndarray, numpy.matrix, numpy.recarray


def _checked_dtype(dtype: Any) -> Any:
    require(is_from(dtype, "numpy", "dtype"), "a dtype")
    return dtype


def reduce_numpy(value: Any) -> Reduction:
    numpy = library("numpy")
    if isinstance(value, numpy.generic):
        return _reduce_scalar(value)
    if isinstance(value, numpy.dtype):
        return _reduce_dtype(value)
    if type(value) in (numpy.ndarray, numpy.memmap):
        return _reduce_array(numpy.asarray(value))
    if type(value) in (numpy.matrix, numpy.recarray):
        return array_view, (type(value).__name__, numpy.asarray(value))
    if type(value) is numpy.ufunc and value.__name__.endswith("(vectorized)"):
        return python_ufunc, (gc.get_referents(value)[0], value.nin, value.nout)
    return _reduce_masked(value) if type(value).__name__ == "MaskedArray" else _reduce_random(value)


def _reduce_masked(value: Any) -> Reduction:
    numpy = library("numpy")
    if value._baseclass not in _plain_classes():
        return None
    mask = None if value._mask is numpy.ma.nomask else numpy.asarray(value._mask)
    fill_value = None if value._fill_value is None else numpy.asarray(value._fill_value)
    data = numpy.asarray(value).view(value._baseclass)
    return exact_masked_array, (data, mask, fill_value, bool(value.hardmask))


def takes_writes(array: Any) -> bool:
    """Reading ``flags.writeable`` gives a warning for what ``broadcast_arrays`` returns."""
    return bool(array.flags.num & _NPY_ARRAY_WRITEABLE)


def reduce_view(array: Any) -> Reduction:
    """A view of a small array brings that along, so that a write to one shows in the other."""
    if not (is_array(array) and is_array(base := array.base)) or base.base is not None:
        return None
    is_plain = base.flags.forc and base.dtype.kind not in "OTMm" and not base.dtype.hasobject
    if not (is_plain and 0 < array.size <= base.nbytes <= MAX_VIEWED_BYTES):
        return None
    offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
    place = array.shape, array.strides, offset, takes_writes(array)
    return strided_view, (base, array.dtype, *place)


def reduce_with_flags(array: Any) -> Reduction:
    """An array that refuses writes here has to refuse them there."""
    if not is_array(array) or array.dtype.hasobject:
        return None
    flags = takes_writes(array), array.flags.aligned
    reduction = None if all(flags) else _reduce_array(array)
    return reduction and (*reduction, flags, None, None, set_flags)


def _reduce_random(value: Any) -> Reduction:
    if is_from(value, "numpy.random", "Generator"):
        bits = value.bit_generator
        seed = getattr(getattr(bits, "seed_seq", None), "state", None)
        return random_generator, (bits.state, seed)
    if is_from(value, "numpy.random", "RandomState") and type(value.get_state()) is tuple:
        return legacy_random_state, (value.get_state(),)
    return None


def reduce_scalar_type(cls: type) -> Reduction:
    numpy = library("numpy")
    if cls in numpy.sctypeDict.values() and numpy.dtype(numpy.dtype(cls).str).type is cls:
        return scalar_type, (numpy.dtype(cls),)
    return None


def _reduce_scalar(value: Any) -> Reduction:
    kind = value.dtype.kind
    if kind in "SU":
        return text_scalar, (value[:],)
    if kind == "V":
        return only_item, (library("numpy").asarray(value),)
    return scalar, (value.dtype, value.tobytes())


def _reduce_dtype(dtype: Any) -> Reduction:
    if dtype.names is not None:
        fields = [(*dtype.fields[name], None)[:3] for name in dtype.names]
        columns = [[field[index] for field in fields] for index in range(3)]
        is_aligned = bool(dtype.isalignedstruct)
        return structured_dtype, (list(dtype.names), *columns, dtype.itemsize, is_aligned)
    if dtype.subdtype:
        return shaped_dtype, dtype.subdtype
    if dtype.metadata:
        return annotated_dtype, (library("numpy").dtype(dtype.str), dict(dtype.metadata))
    is_numpys_own = dtype.isbuiltin != 2 and _SIMPLE_DTYPE.fullmatch(dtype.str)
    return (simple_dtype, (dtype.str,)) if is_numpys_own else None


def _reduce_array(array: Any) -> Reduction:
    dtype = array.dtype
    if dtype.kind == "T":
        options = {"na_object": dtype.na_object} if hasattr(dtype, "na_object") else {}
        return text_array, (array.astype(object), options)
    if dtype.kind == "O":
        items = array.reshape(-1).tolist()
        return object_array, (array.shape, bytes(array.size)), items, None, None, fill_objects
    if dtype.hasobject:
        names = list(dtype.names)
        return record_array, (array.shape, names, [array[name] for name in names])
    is_transposed = array.flags.f_contiguous and not array.flags.c_contiguous
    array = array.T if is_transposed else array
    if array.nbytes < _MIN_BLOCK_BYTES:
        data: object = bytearray(_opaque(array).tobytes() if array.nbytes else b"")
    else:
        data = Block(FOR_NUMPY, array.nbytes, lambda: _read(array))
    return raw_array, (dtype, array.shape, is_transposed, data)


def _opaque(array: Any) -> Any:
    """Copying a structured array field by field would leave its padding undefined."""
    return array.view(f"V{array.itemsize}")


def _read(array: Any) -> Iterator[memoryview]:
    for part in split(_opaque(array), array.itemsize):
        yield library("numpy").ascontiguousarray(part).reshape(-1).view("u1").data
