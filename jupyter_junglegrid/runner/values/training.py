"""Objects of training libraries that belong to the computer on which they were made.

A Hugging Face ``Trainer`` has chosen a device, and a ``Dataset`` is a path into a cache. Each
travels without what ties it down, and is set up again where it arrives.
"""

from __future__ import annotations

import os
import sys
import weakref
from typing import Any

from .errors import CannotTravelError
from .forms import Reduction, is_from, library

_ARGUMENTS = ("transformers.training_args", "TrainingArguments")
_TRAINER = ("transformers.trainer", "Trainer")
_PIPELINE = ("transformers.pipelines.base", "Pipeline")
_SCHEDULER = ("torch.optim.lr_scheduler", "LRScheduler")
PARAMETRIZE = "torch.nn.utils.parametrize"
HOOK_HANDLE = ("torch.utils.hooks", "RemovableHandle")
_LEFT_BEHIND = {
    _ARGUMENTS: ("_setup_devices", "__cached__setup_devices", "distributed_state", "_n_gpu"),
    _TRAINER: ("accelerator", "gather_function"),
    _PIPELINE: (),
    _SCHEDULER: (),
}
# What these objects make again when they find None.
_EMPTIED = {
    ("transformers.trainer_callback", "CallbackHandler"): ("train_dataloader", "eval_dataloader"),
    ("torch.utils.data", "DataLoader"): ("_iterator",),  # Its persistent workers.
}
# A data set's files are read into memory each time that it is packed.
_MAX_EMBEDDED_BYTES = 512 << 20
# What Accelerate adds to a model for mixed precision, and adds again for the next run.
_PREPARED = ("forward", "_original_forward", "_is_accelerate_prepared")
# What a scheduler adds to its optimizer, and adds again as it arrives.
_WATCHING = ("step", "_opt_called")


def reduce_training(value: Any, *, is_going_home: bool) -> Reduction:
    if "torch" not in sys.modules and "datasets" not in sys.modules:
        return None
    if is_from(value, "datasets.table", "Table"):
        return _reduce_table(value, with_files=not is_going_home)
    if is_from(value, "torch.nn", "Module"):
        return _reduce_model(value)
    if is_from(value, "torch.optim", "Optimizer"):
        return _reduce_optimizer(value)
    for owner, names in _EMPTIED.items():
        if is_from(value, *owner) and any(vars(value).get(name) is not None for name in names):
            return blank, (type(value),), {**vars(value), **dict.fromkeys(names)}
    kind = next((kind for kind in _LEFT_BEHIND if is_from(value, *kind)), None)
    return _reduce_without(value, _LEFT_BEHIND[kind]) if kind else None


def reduce_hook_handle(value: Any) -> Reduction:
    if not is_from(value, *HOOK_HANDLE):
        return None
    return blank, (type(value),), value.__getstate__(), None, None, hold_hooks


def _reduce_table(table: Any, *, with_files: bool) -> Reduction:
    """Its columns of images or sounds may hold only their files' paths."""
    tables = library("datasets.table")
    columns = table.table.columns if with_files else ()
    paths = [path for column in columns for path in _list_files(column)]
    if (size := sum(map(os.path.getsize, paths))) > _MAX_EMBEDDED_BYTES:
        raise CannotTravelError(
            f"It refers to {size >> 20:,} MiB of files, and only {_MAX_EMBEDDED_BYTES >> 20} MiB "
            "go along. Load it in a remote cell."
        )
    if paths:
        return tables.InMemoryTable, (tables.embed_table_storage(table.table),)
    return (
        None if isinstance(table, tables.InMemoryTable) else (tables.InMemoryTable, (table.table,))
    )


def _list_files(column: Any) -> list[str]:
    kinds = library("pyarrow").types
    if kinds.is_list(column.type) or kinds.is_large_list(column.type):
        return _list_files(library("pyarrow.compute").list_flatten(column))
    if not kinds.is_struct(column.type):
        return []
    parts = dict(zip((field.name for field in column.type), column.flatten()))
    if parts.keys() != {"bytes", "path"}:
        return [path for part in parts.values() for path in _list_files(part)]
    paths = parts["path"].filter(parts["bytes"].is_null()).to_pylist()
    return [path for path in paths if path and os.path.isfile(path)]


def _reduce_model(model: Any) -> Reduction:
    if type(model).__module__ == PARAMETRIZE and hasattr(model, "parametrizations"):
        base, names = type(model).__base__, list(model.parametrizations)
        return blank_parametrized, (base, names), vars(model).copy(), None, None, restore
    return _reduce_without(model, _PREPARED) if "_original_forward" in vars(model) else None


def _reduce_optimizer(optimizer: Any) -> Reduction:
    """Its own pickle has only three fields, and LBFGS and most subclasses need their others."""
    if is_from(optimizer, "accelerate.optimizer", "AcceleratedOptimizer"):
        return itself, (optimizer.optimizer,)
    if type(optimizer).__getstate__ is not library("torch.optim").Optimizer.__getstate__:
        return None
    fields = {name: each for name, each in vars(optimizer).items() if name not in _WATCHING}
    return blank, (type(optimizer),), fields


def _reduce_without(value: Any, names: tuple[str, ...]) -> Reduction:
    state = {name: each for name, each in vars(value).items() if name not in names}
    return blank, (type(value),), state, None, None, restore


def itself(value: object) -> object:
    return value


def hold_hooks(handle: Any, state: tuple[Any, ...]) -> None:
    """A handle refers only weakly to its module's hooks, and that module may not be here."""
    handle.__setstate__(state)
    handle._hooks = state


def blank(cls: type) -> object:
    return object.__new__(cls)


def blank_parametrized(base: type, names: list[str]) -> object:
    """As under ``weight_norm``, where torch makes a class for one module and will not pickle it."""
    module, parametrize = blank(base), library(PARAMETRIZE)
    parametrize._inject_new_class(module)
    for name in names:
        parametrize._inject_property(module, name)
    return module


def restore(value: Any, state: dict[str, object]) -> None:
    vars(value).update(state)
    set_up_again(value)


def set_up_again(value: Any) -> None:
    if is_from(value, *_ARGUMENTS):
        # Choosing a device empties the state that every Trainer in this process shares.
        states = _accelerate_states()
        before = [dict(state) for state in states]
        _choose_device(value)
        for state, content in zip(states, before):
            state.update(content)
    elif is_from(value, *_TRAINER):
        _choose_device(value.args)
        value.create_accelerator_and_postprocess()
        if value.place_model_on_device:
            value._move_model_to_device(value.model, value.args.device)
    elif is_from(value, *_PIPELINE):
        torch = library("torch")
        value.device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
        value.model.to(value.device)
    elif is_from(value, *_SCHEDULER) and hasattr(value, "optimizer"):
        _watch_steps(value.optimizer)


def _accelerate_states() -> list[dict[str, object]]:
    module = library("accelerate.state")
    return [module.AcceleratorState._shared_state, module.PartialState._shared_state]


def _choose_device(arguments: Any) -> None:
    for name in _LEFT_BEHIND[_ARGUMENTS]:
        vars(arguments).pop(name, None)
    if arguments.fp16 or arguments.bf16:
        arguments.mixed_precision = "fp16" if arguments.fp16 else "bf16"
    _ = arguments.device


def _watch_steps(optimizer: Any) -> None:
    """A scheduler wraps ``step``, which an optimizer's pickle leaves out, and warns without it."""
    reference = weakref.ref(optimizer)

    def step(*arguments: Any, **options: Any) -> Any:
        owner: Any = reference()
        return type(owner).step(owner, *arguments, **options)

    vars(step)["_wrapped_by_lr_sched"] = True
    vars(optimizer).update(step=step, _opt_called=True)
