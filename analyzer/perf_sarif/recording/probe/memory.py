"""The pretend GPU's memory: CPU storages, with a note of where each is meant to be and whether its values are real."""

import mmap
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import empty, zeros  # bound now, since test suites replace them

_MAX_FLOATS = 2**16
_MAX_INTEGERS = 2**20
_MAP_NORESERVE = 0x4000  # Linux's; Python names it only from 3.13 on
_MAPPED_FROM_BYTES = 2**16
# What an integer that a kernel should have written reads as. Host code skips work for 0, and Triton specialises on 1.
_UNWRITTEN_INTEGER = 2


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def _notes(tensor: Any) -> dict[str, bool]:
    # Views share the storage, and PyTorch keeps its Python object for as long as it lives.
    try:
        notes: dict[str, bool] = vars(tensor.untyped_storage())
    except (NotImplementedError, RuntimeError):  # sparse and functorch tensors have none
        return {}
    return notes


def is_on_gpu(tensor: Any) -> bool:
    return _notes(tensor).get("on_gpu", False)


def is_made_up(tensor: Any) -> bool:
    return _notes(tensor).get("made_up", False)


def note(tensor: Any, **notes: bool) -> None:
    _notes(tensor).update(notes)


def is_float(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def is_big(elements: int, dtype: Any) -> bool:
    return elements > (_MAX_FLOATS if is_float(dtype) else _MAX_INTEGERS)


def blank(shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
    """A tensor of zeros that takes up no memory until it is written."""
    span = 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    size = span * dtype.itemsize
    if size < _MAPPED_FROM_BYTES:
        data = zeros(size, dtype=torch.uint8)
    else:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        data = torch.frombuffer(pages, dtype=torch.uint8)
    return empty(0, dtype=dtype).set_(data.untyped_storage(), 0, shape, strides)


def fill_unwritten(tensor: Any) -> None:
    if tensor.dtype in (torch.int32, torch.int64) and not is_big(tensor.numel(), tensor.dtype):
        tensor.fill_(_UNWRITTEN_INTEGER)


def forget_if_output(tensor: Any) -> None:
    """A kernel may have written any floats that it was given, and integers that were all alike."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        if is_made_up(tensor) or not tensor.numel():
            return
        if is_float(tensor.dtype) or is_big(tensor.numel(), tensor.dtype) or (tensor == tensor.flatten()[0]).all():
            note(tensor, made_up=True)
