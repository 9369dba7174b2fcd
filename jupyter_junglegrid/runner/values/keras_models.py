"""A Keras model travels as its own saved file, with what that file leaves out."""

from __future__ import annotations

import types
from typing import Any

from .forms import Reduction, is_from, library
from .functions import References
from .reach import Reach


def reduce_keras(layer: Any, references: References) -> Reduction:
    if not is_from(layer, "keras", "Layer"):
        return None
    load, arguments = layer.__reduce__()[:2]
    parts = Reach([layer]).objects.values()
    kinds = (each if isinstance(each, (type, types.FunctionType)) else type(each) for each in parts)
    own = {kind.__name__: kind for kind in kinds if kind.__module__ == "__main__"}
    # Loading runs their constructors.
    reads = Reach(own.values(), references.namespace).reads
    references.needs.update(dict.fromkeys(name for name in reads if name in references.namespace))
    history = getattr(layer, "history", None)
    record = history and {k: getattr(history, k, None) for k in ("history", "epoch", "params")}
    seeds = [each.numpy() for each in _seeds_of(layer)]
    return rebuild, (load, arguments, dict(sorted(own.items())), record, seeds)


def rebuild(
    load: Any, arguments: Any, own: dict[str, object], record: Any, seeds: list[object]
) -> object:
    """``own`` has the cells' layers and losses, of which the file has only the names."""
    keras = library("keras")
    with keras.saving.custom_object_scope(own):
        layer = load(*arguments)
    for variable, seed in zip(_seeds_of(layer), seeds):
        variable.assign(seed)
    if record:
        layer.history = keras.callbacks.History()
        vars(layer.history).update(record)
        layer.history.set_model(layer)
    return layer


def _seeds_of(layer: Any) -> list[Any]:
    return [each for each in layer.variables if "seed_generator" in each.path]
