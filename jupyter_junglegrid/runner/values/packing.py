"""Packs a value, choosing for each of its parts the way that travels best."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import io
import pickle
import sys
import types
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from . import arrays, classes, functions, layout, modules, standard, tables, training
from .errors import CannotTravelError, describe
from .forms import INERT_TYPES, PARAMETER_TYPES, Reduction, cloudpickle, is_from
from .in_place import is_refreshable, reduce_past_hooks
from .keras_models import reduce_keras
from .tensors import TensorReducer
from .type_hints import reduce_hint

# These belong to one process. Some would pickle, but into something that only looks right.
_ROOTED = (
    ("tqdm", "tqdm", "a progress bar. Create it in the cell."),
    ("ipywidgets", "Widget", "a widget. Send its value instead."),
    ("IPython.core.interactiveshell", "InteractiveShell", "IPython itself. Use get_ipython()."),
    ("io", "IOBase", "an open file. Send its path or contents, or open it in the cell."),
    ("tempfile", "_TemporaryFileWrapper", "an open file. Send its contents instead."),
    ("types", "GeneratorType", "a generator. Make a list of it, or create it in the cell."),
    *(
        (module, name, f"{what}, which has chosen its device for good. Create it in this cell.")
        for module, name, what in (
            ("accelerate.accelerator", "Accelerator", "an Accelerator"),
            ("accelerate.data_loader", "DataLoaderShard", "a loader that Accelerate prepared"),
            ("lightning.pytorch", "Trainer", "a Lightning Trainer"),
            ("lightning.fabric", "Fabric", "a Lightning Fabric"),
            ("pytorch_lightning", "Trainer", "a Lightning Trainer"),
        )
    ),
)
_MAX_SEALED = 10
_SHAREABLE = (
    ("torch", "Tensor"),
    ("numpy", "ndarray"),
    ("pandas", "DataFrame"),
    ("functools", "partial"),
)


@dataclasses.dataclass(frozen=True)
class Packed:
    """A value that is ready to send. It views the value's arrays, so send it before they change."""

    size: int
    needs: tuple[str, ...]  # Names that must be bound before it is unpacked.
    uses: tuple[str, ...]  # Global names that its code reads when it is called.
    modules: tuple[str, ...]
    # By their ids, the objects in it that it would matter to share with another value.
    shareable: dict[int, object] = dataclasses.field(repr=False)
    # Whether it holds nothing that needs trust, and the libraries whose data it holds.
    is_data: bool
    libraries: tuple[str, ...]
    value: object = dataclasses.field(repr=False)
    _pickler: Any = dataclasses.field(repr=False)
    _header: bytes = dataclasses.field(repr=False)
    _blocks: list[layout.Block] = dataclasses.field(repr=False)
    _pickle: list[memoryview] = dataclasses.field(repr=False)
    _mentions: dict[tuple[str, ...], bool] = dataclasses.field(repr=False, default_factory=dict)

    @property
    def pickle_size(self) -> int:
        return sum(map(len, self._pickle))

    @functools.cached_property
    def memo(self) -> dict[int, tuple[int, Any]]:
        """Each part with its place in the pickle, by its id."""
        return dict(self._pickler.memo.copy())

    @property
    def sealed(self) -> list[Any]:
        """Its first few compiled iterators and Keras models, whose copies share nothing."""
        return list(self._pickler.sealed[:_MAX_SEALED])

    def mentions(self, texts: Iterable[str]) -> bool:
        """Tell quickly whether any string in it may hold one of these."""
        if (key := tuple(texts)) not in self._mentions:
            pickled = b"".join(self._pickle)
            self._mentions[key] = any(text.encode(errors="replace") in pickled for text in key)
        return self._mentions[key]

    def fingerprint(self) -> str:
        """Return a digest that the standard library can make too."""
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        return digest.hexdigest()

    def pieces(self) -> Iterator[bytes | memoryview]:
        """Yield its bytes, about 4 MiB at a time at most. This can be done again."""
        yield self._header
        for block in self._blocks:
            yield from block.read()
        for part in self._pickle:
            for start in range(0, len(part), layout.PIECE_BYTES):
                yield part[start : start + layout.PIECE_BYTES]


def pack(
    value: object, namespace: dict[str, Any], *, is_going_home: bool = False, is_exact: bool = False
) -> Packed:
    """Pack a value from ``namespace``. While it is unchanged, so are its bytes.

    An exact copy keeps gradients and small views, and a computed tensor does not become a leaf.
    """
    output = _Output()
    references = functions.References(namespace)
    reducer = classes.ClassReducer(value, references, is_going_home)
    pickler = _Pickler(output, references, reducer, is_exact)
    try:
        pickler.dump(value)
    except CannotTravelError:
        raise
    except Exception as error:  # Pickling runs other people's code, which fails as it likes.
        raise CannotTravelError(
            f"It cannot be copied to another process ({describe(error)}). "
            "Create it where it is needed, or send the data that it is made from."
        ) from error
    if type(value) in (list, dict, set, bytearray):
        pickler.shareable[id(value)] = value
    pickle_size = sum(map(len, output.parts))
    header = layout.write_header(pickler.blocks, pickle_size)
    return Packed(
        len(header) + sum(block.size for block in pickler.blocks) + pickle_size,
        tuple(references.needs),
        tuple(references.uses),
        tuple(references.modules),
        pickler.shareable,
        pickler.is_data,
        tuple(pickler.libraries),
        value,
        pickler,
        header,
        pickler.blocks,
        output.parts,
    )


class _Output:
    """Pickle hands over long bytes as they are, so keeping what it writes copies nothing."""

    def __init__(self) -> None:
        self.parts: list[memoryview] = []

    def write(self, data: Any) -> None:
        # A bytearray cannot change its size while anything views it.
        kept = bytes(data) if type(data) is bytearray else data
        self.parts.append(pickle.PickleBuffer(kept).raw())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self,
        output: _Output,
        references: functions.References,
        reducer: classes.ClassReducer,
        is_exact: bool,
    ) -> None:
        super().__init__(output, protocol=5)
        self.blocks: list[layout.Block] = []
        self.shareable: dict[int, object] = {}
        self.sealed: list[Any] = []
        self.is_data = True
        self.libraries: dict[str, None] = {}
        self._references = references
        self._is_exact = is_exact
        self._classes = reducer
        self._functions = functions.FunctionReducer(references)
        self._travelling_types: set[type] = set()
        # No method of ours goes in here: the cycle would keep a deleted value's memory.
        self._libraries: dict[str, Callable[[Any], Reduction]] = {
            "numpy": functools.partial(_reduce_numpy, is_exact, self.libraries),
            "pandas": tables.reduce_pandas,
            "torch": TensorReducer(is_exact=is_exact).reduce,
        }

    def reducer_override(self, value: Any) -> Any:
        """Pickle calls this for all but its simplest types, which is what keeps those fast."""
        cls = type(value)
        if cls is layout.Block:
            self.blocks.append(value)
            return layout.block, (len(self.blocks) - 1,)
        if issubclass(cls, type):
            self.is_data &= value in INERT_TYPES or _package_of(value) == "numpy"
            return self._reduce_class(value) or super().reducer_override(value)
        if _is_shareable(value):
            self.shareable[id(value)] = value
        if (package := _package_of(cls)) in self._libraries:
            self.libraries[package] = None
        reduce = standard.REDUCERS.get(cls) or self._libraries.get(package)
        if reduction := modules.reduce_global_state(value) or (reduce and reduce(value)):
            return reduction
        is_form = cls is types.FunctionType and (value in PARAMETER_TYPES or value is layout.block)
        self.is_data &= is_form
        return self._reduce_other(value) or NotImplemented

    def _reduce_class(self, cls: type) -> Reduction:
        is_numpys = _package_of(cls) == "numpy"
        return (is_numpys and arrays.reduce_scalar_type(cls)) or self._classes.reduce(cls)

    def _reduce_other(self, value: Any) -> Reduction:
        if isinstance(value, types.ModuleType):
            return modules.reduce_module(value, self._references)
        if value is sys.stdout or value is sys.stderr:
            return getattr, (sys, "stdout" if value is sys.stdout else "stderr")
        is_iterator = hasattr(type(value), "__next__") and not is_refreshable(value)
        if is_iterator or is_from(value, "keras", "Layer"):
            self.sealed.append(value)
        if type(value) not in self._travelling_types:
            _refuse_if_rooted(value)
            self._travelling_types.add(type(value))
        if is_from(value, "torch", "Tensor"):  # A subclass from outside torch.
            return self._libraries["torch"](value)
        return (
            modules.reduce_windows_function(value)
            or self._functions.reduce(value)
            or reduce_keras(value, self._references)
            or training.reduce_training(value, is_going_home=self._classes.is_going_home)
            or training.reduce_hook_handle(value)
            or classes.reduce_member(value)
            or reduce_hint(value)
            or (reduce_past_hooks(value) if self._is_exact else None)
        )


def _reduce_numpy(is_exact: bool, libraries: Container[str], value: Any) -> Reduction:
    # The frames that it unpacked from views would not know that they share their columns.
    # They would be read-only too, as the arrays that pandas hands out are.
    is_exact = is_exact and "pandas" not in libraries
    exact = is_exact and (arrays.reduce_view(value) or arrays.reduce_with_flags(value))
    return exact or arrays.reduce_numpy(value)


def _is_shareable(value: object) -> bool:
    """Libraries' other objects are left out, as many are constants, such as a dtype."""
    if type(value).__module__ == "__main__":
        return not isinstance(value, (enum.Enum, tuple))
    return any(is_from(value, module, name) for module, name in _SHAREABLE)


def _package_of(cls: type) -> str:
    return str(getattr(cls, "__module__", "")).partition(".")[0]


def _refuse_if_rooted(value: object) -> None:
    for module, class_name, reason in _ROOTED:
        if is_from(value, module, class_name) and not isinstance(value, (io.BytesIO, io.StringIO)):
            raise CannotTravelError(f"It is or holds {reason}")
