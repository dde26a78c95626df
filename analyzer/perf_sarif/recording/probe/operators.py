"""Run PyTorch's operators: small ones for real, and the rest only as far as their shapes, strides and dtypes."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .memory import blank, fill_unwritten, is_big, is_float, is_made_up, is_on_gpu, note, tensors_in

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_ALLOCATORS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_OVERWRITERS = {"copy_", "fill_", "zero_", "normal_", "uniform_", "random_", "bernoulli_", "exponential_"}
# The answers that let a check of made-up values pass.
_VERDICTS = {"all": True, "any": False, "_is_all_true": True, "_is_any_true": False}


class _Call(threading.local):
    """The Python call that operators are running for."""

    to_gpu: bool | None = None  # the device that it names
    arguments: tuple[Any, ...] = ()


call = _Call()


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any


class _Traits(NamedTuple):
    name: str
    is_view: bool
    is_composite: bool
    written: tuple[tuple[int, str], ...]  # the position and name of each argument that it changes
    reads_first: bool
    takes_device: bool


@functools.cache
def _traits(operator: Any) -> _Traits:
    name, arguments = operator.overloadpacket.__name__, operator._schema.arguments
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    return _Traits(
        name,
        is_view=operator.is_view or torch.Tag.inplace_view in operator.tags or name in ("set_", "_unsafe_view"),
        is_composite=has_kernel(_COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU),
        written=tuple((i, a.name) for i, a in enumerate(arguments) if a.alias_info and a.alias_info.is_write),
        reads_first=not (name in _OVERWRITERS or name.endswith("_like") or name.startswith("new_")),
        takes_device=any(argument.name == "device" and argument.kwarg_only for argument in arguments),
    )


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_map(function, item) for item in value])
    return function(value)


def _layout(value: Any) -> Any:
    return _Layout(tuple(value.shape), value.stride(), value.dtype) if isinstance(value, torch.Tensor) else value


def _describe(value: Any) -> Any:
    """A hashable stand-in for an argument. 1, 1.0 and True are equal, but give different dtypes."""
    if isinstance(value, list | tuple):
        return list, tuple([_describe(item) for item in value])
    if isinstance(value, torch.Tensor):
        return _layout(value)
    return type(value), None if isinstance(value, torch.Generator) else value


def _on_meta(description: Any) -> Any:
    if isinstance(description, _Layout):
        return torch.empty_strided(description.shape, description.strides, dtype=description.dtype, device="meta")
    kind, value = description
    return [_on_meta(item) for item in value] if kind is list else value


@functools.lru_cache(maxsize=2**14)
def _result_layouts(operator: Any, args: Any, kwargs: Any, default_dtype: Any) -> Any:
    """The layouts that the operator returns, or NotImplemented if it takes values to tell."""
    keywords = {name: _on_meta(value) for name, value in kwargs}
    if _traits(operator).takes_device:
        keywords["device"] = torch.device("meta")
    try:
        return _map(_layout, operator(*_on_meta(args), **keywords))
    except Exception as error:
        if isinstance(error, NotImplementedError) or torch.Tag.dynamic_output_shape in operator.tags:
            return NotImplemented
        raise


def _flatten(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flatten(item)] if type(value) in (list, tuple) else [value]


def _python_kernel_key(operator: Any) -> Any:
    """The dispatch key under which a custom operator is written in Python, where it may launch kernels."""
    if operator.namespace in ("aten", "prims"):
        return None
    name = operator.name().replace("::", "/")
    for key in ("CUDA", "CompositeExplicitAutograd", "CPU"):
        if f"{name}/{key}" in torch.library._impls:
            return torch._C.DispatchKey.CUDA if key == "CUDA" else torch._C.DispatchKey.CPU
    return None


def _without_masks(indices: list[Any]) -> list[Any]:
    """Index by position, so that the result's shape no longer depends on values."""
    masks = (torch.bool, torch.uint8)
    groups = [i.nonzero(as_tuple=True) if i is not None and i.dtype in masks else [i] for i in indices]
    return [index for group in groups for index in group]


def _elements(layout: _Layout) -> int:
    return int(torch.Size(layout.shape).numel())


def _run(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]) -> Any:
    traits = _traits(operator)
    read = inputs if traits.reads_first else inputs[1:]
    made_up = traits.name in _ALLOCATORS or any(is_made_up(tensor) for tensor in read)
    if torch.Tag.data_dependent_output in operator.tags:
        return True if made_up and traits.name in ("equal", "allclose") else operator(*args, **kwargs)
    if traits.name == "index":
        args = (args[0], _without_masks(args[1]))
    written = list(tensors_in(args[i] if i < len(args) else kwargs.get(name) for i, name in traits.written))
    keywords = tuple((name, _describe(value)) for name, value in kwargs.items())
    layouts = _result_layouts(operator, _describe(args), keywords, torch.get_default_dtype())
    outputs = [leaf for leaf in _flatten(layouts) if isinstance(leaf, _Layout)] + [_layout(t) for t in written]
    skip = bool(outputs) and (
        traits.name in _ALLOCATORS
        or any(is_big(_elements(output), output.dtype) for output in outputs)
        or any(is_big(tensor.numel(), tensor.dtype) for tensor in read)
        or (made_up and all(is_float(output.dtype) for output in outputs))
    )
    if not skip:
        try:
            result = operator(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            # The CPU lacks some of the GPU's operators, and made-up values may be out of range or singular.
            if layouts is NotImplemented or not (made_up or isinstance(error, NotImplementedError)):
                raise
            skip = True
    if skip:
        made_up = True
        result = _skipped_result(operator, layouts, written)
    if traits.name in _ALLOCATORS:
        fill_unwritten(result)
    if made_up and traits.name in _VERDICTS and not is_big(result.numel(), result.dtype):
        result.fill_(_VERDICTS[traits.name])
    for tensor in written:
        if made_up or tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes():
            note(tensor, made_up=made_up)
    on_gpu = _lands_on_gpu(inputs)
    for tensor in tensors_in([result]):
        if not any(tensor is source for source in inputs):
            note(tensor, made_up=made_up, on_gpu=on_gpu)
    return result


def _replace_storage(tensor: Any, layout: _Layout) -> Any:
    storage = blank(*layout)
    note(storage, on_gpu=is_on_gpu(tensor), made_up=True)
    return tensor.set_(storage.untyped_storage(), 0, layout.shape, layout.strides)


def _skipped_result(operator: Any, layouts: Any, written: list[Any]) -> Any:
    if not any(returned.alias_info for returned in operator._schema.returns):
        return _map(lambda leaf: blank(*leaf) if isinstance(leaf, _Layout) else leaf, layouts)
    for tensor, layout in zip(written, _flatten(layouts), strict=False):
        if tensor.shape != layout.shape:  # an `out=` argument is resized
            _replace_storage(tensor, layout)
    return written[0] if len(operator._schema.returns) == 1 else tuple(written)


def _lands_on_gpu(inputs: list[Any]) -> bool:
    if call.to_gpu is not None:
        return call.to_gpu
    # A factory that PyTorch calls on its own works for the tensors of the surrounding call.
    return any(is_on_gpu(tensor) for tensor in inputs or tensors_in(call.arguments))


def _is_plain(tensor: Any) -> bool:
    return tensor.is_cpu and tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


class Operators(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, user_code: Callable[[], AbstractContextManager[None]]) -> None:
        super().__init__()
        self._user_code = user_code

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else the first operator imports it, which takes seconds

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(operator, torch._ops.HigherOrderOperator):
            # Such as flex attention, whose reference implementation is made of big operators.
            with self._user_code():
                return operator.py_kernels[torch._C.DispatchKey.CompositeExplicitAutograd](*args, **kwargs)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # a tensor subclass unwraps itself first
        if operator.namespace == "prim":  # questions about a tensor subclass, such as its device
            return operator(*args, **kwargs)
        if key := _python_kernel_key(operator):
            with self._user_code():
                return operator.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)
        with torch._C.DisableTorchFunction():
            traits = _traits(operator)
            if traits.name == "lift_fresh" and call.to_gpu:  # the result of torch.tensor()
                note(args[0], on_gpu=True)
            if traits.is_composite:  # autograd takes these apart, but is off in inference mode and custom operators
                with self:
                    return operator._op_dk(_COMPOSITE, *args, **kwargs)
            if traits.name == "resize_" and not args[0].untyped_storage().resizable():
                return _replace_storage(args[0], _layout(torch.empty(args[1], dtype=args[0].dtype, device="meta")))
            if traits.is_view:
                return operator(*args, **kwargs)
            inputs = list(tensors_in([args, tuple(kwargs.values())]))
            on_meta = getattr(kwargs.get("device"), "type", None) == "meta"
            if on_meta or operator.namespace in ("profiler", "c10d") or not all(map(_is_plain, inputs)):
                return operator(*args, **kwargs)
            return _run(operator, args, kwargs, inputs)
