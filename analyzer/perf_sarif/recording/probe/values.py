"""Encode the values that a kernel is given or reads as JSON."""

import dataclasses
import functools
import math
import numbers
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITCallable, MockTensor, TensorWrapper


def encode(value: Any, refer: Callable[[Any], Any]) -> Any:
    """Encode `value`. `refer` names a jit function that is not Triton's own."""

    def nested(item: Any) -> Any:
        return encode(item, refer)

    def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
        return {
            "call": {"triton": name},
            "args": [nested(item) for item in args],
            "kwargs": {key: nested(item) for key, item in kwargs.items()},
        }

    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        # A path, as in `extern_libs`, means nothing on another machine.
        return {"opaque": "path"} if value.startswith("/") and value.count("/") > 1 else str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if is_tensor(value):
        return _tensor(value)
    if isinstance(value, tuple):
        fields = {"fields": list(value._fields)} if hasattr(value, "_fields") else {}
        return {"tuple": [nested(item) for item in value], **fields}
    if isinstance(value, list):
        return {"list": [nested(item) for item in value]}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: nested(item) for key, item in value.items()}}
    if isinstance(value, tl.constexpr):
        return call("triton.language.constexpr", value.value)
    if isinstance(value, tl.pointer_type):
        return call("triton.language.pointer_type", value.element_ty, const=value.const)
    if isinstance(value, TensorWrapper):
        return call("triton.reinterpret", value.base, value.dtype)
    if isinstance(value, MockTensor):
        return _described_tensor(value.dtype, value.shape, value.stride(), 0, 0)
    if name := _dotted_name(value):
        return {"triton" if _package(name) == "triton" else "stdlib": name}
    if isinstance(value, JITCallable):
        return {"function": refer(value)}
    if dataclasses.is_dataclass(value) and _package(kind := _dotted_name(type(value)) or "") == "triton":
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        return call(kind, **fields)
    return {"opaque": type(value).__name__}


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _tensor(tensor: Any) -> Any:
    size = tensor.untyped_storage().nbytes()
    return _described_tensor(tensor.dtype, tensor.shape, tensor.stride(), tensor.data_ptr() % 16, size)


def _described_tensor(dtype: Any, shape: Any, strides: Any, offset: int, size: int) -> Any:
    name = str(dtype).removeprefix("torch.")
    return {"tensor": name, "shape": list(shape), "strides": list(strides), "offset": offset, "bytes": size}


def _package(name: str) -> str:
    return name.partition(".")[0]


@functools.cache
def _dtype_names() -> dict[str, str]:
    return {str(dtype): f"triton.language.{name}" for name, dtype in vars(tl).items() if type(dtype) is tl.dtype}


def _dotted_name(value: Any) -> str | None:
    """The name that imports `value`, if Triton or the standard library has it."""
    if isinstance(value, tl.dtype):
        return _dtype_names().get(str(value))
    if hasattr(type(value), "__members__") and not isinstance(value, type):
        enumeration = _dotted_name(type(value))
        return enumeration and f"{enumeration}.{value.name}"
    is_module = isinstance(value, ModuleType)
    module = value.__name__ if is_module else getattr(value, "__module__", None)
    if not isinstance(module, str) or _package(module) not in ("triton", *sys.stdlib_module_names):
        return None
    file = getattr(sys.modules.get(module), "__file__", None)
    if file and _package(module) != "triton" and not file.startswith((sys.base_prefix, sys.base_exec_prefix)):
        return None  # the project's own module, named like a standard one
    if is_module:
        return module
    # Public names outlast Triton's releases, so they come first.
    for home in ("triton.language", "triton.experimental.gluon.language", "triton", module):
        name = f"{home}.{getattr(value, '__name__', '')}"
        if getattr(sys.modules.get(home), name.rpartition(".")[2], None) is value:
            return name
    return None
