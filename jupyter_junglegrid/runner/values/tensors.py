"""Forms for torch's tensors. They arrive on the CPU, wherever they were."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from .forms import Reduction, form, is_from, library, require, require_shape
from .layout import FOR_TORCH, Block, split, tensor_memory
from .standard import with_attributes


@form(str)
def dtype(name: str) -> Any:
    # Not getattr, which makes torch import submodules.
    found = vars(library("torch")).get(name)
    if not is_from(found, "torch", "dtype"):
        raise TypeError(f"this version of torch has no dtype {name[:40]!r}")
    return found


@form(str)
def device(name: str) -> Any:
    return library("torch").device(name)


@form(tuple)
def size(lengths: tuple[int, ...]) -> Any:
    require_shape(lengths)
    return library("torch").Size(lengths)


@form(object, tuple, object, bool, bool)
def dense(
    kind: Any, shape: tuple[int, ...], data: Any, requires_grad: bool, is_parameter: bool
) -> Any:
    torch = library("torch")
    require_shape(shape)
    require(type(kind) is torch.dtype and not re.match(r"torch\.q", str(kind)), "a tensor's dtype")
    require(type(data) is torch.Tensor and data.dtype == torch.uint8, "tensor data")
    if math.prod(shape):
        tensor = data.view(kind).view(shape).detach()
    else:
        tensor = torch.empty(shape, dtype=kind, device="cpu")
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


@form(object, object, tuple, bool)
def sparse(indices: Any, values: Any, shape: tuple[int, ...], requires_grad: bool) -> Any:
    torch = library("torch")
    require_shape(shape)
    require(type(indices) is type(values) is torch.Tensor, "a sparse tensor")
    tensor = torch.sparse_coo_tensor(indices, values, shape, device="cpu", check_invariants=True)
    return tensor.coalesce().requires_grad_(requires_grad)


class TensorReducer:
    """Reduces the tensors of one value, so that tied weights travel once and stay tied."""

    def __init__(self) -> None:
        self._blocks: dict[object, Block] = {}

    def reduce(self, value: Any) -> Reduction:
        torch = library("torch")
        if isinstance(value, torch.Tensor):
            return self._reduce_tensor(value)
        if type(value) is torch.dtype:
            return dtype, (str(value).rpartition(".")[2],)
        if type(value) is torch.device:
            return device, (str(value),)
        return (size, (tuple(value),)) if type(value) is torch.Size else None

    def _reduce_tensor(self, tensor: Any) -> Reduction:
        torch = library("torch")
        is_parameter = type(tensor) is torch.nn.Parameter
        is_special = tensor.is_quantized or tensor.is_meta or tensor.is_nested
        if (is_parameter or type(tensor) is torch.Tensor) and not is_special:
            if tensor.layout == torch.strided:
                shape, data = tuple(tensor.shape), self._block(tensor.detach())
                arguments = tensor.dtype, shape, data, tensor.requires_grad, is_parameter
                return with_attributes(tensor, dense, arguments)
            if tensor.layout == torch.sparse_coo and not is_parameter:
                merged = tensor.detach().coalesce()
                parts = merged.indices(), merged.values()
                return sparse, (*parts, tuple(tensor.shape), tensor.requires_grad)
        if tensor.device.type in ("cpu", "meta"):
            return None
        reduction: Reduction = tensor.cpu().__reduce_ex__(5)
        return reduction

    def _block(self, tensor: Any) -> Block:
        block = Block(FOR_TORCH, tensor.numel() * tensor.element_size(), lambda: _read(tensor))
        place = tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
        return self._blocks.setdefault((*place, tensor.is_conj(), tensor.is_neg()), block)


def _read(tensor: Any) -> Iterator[memoryview]:
    for part in split(tensor, tensor.element_size()):
        yield tensor_memory(part.resolve_conj().resolve_neg().contiguous().cpu())
