"""Keep `cuda` tensors on the CPU, while Python code sees them on the GPU."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode

from .memory import is_made_up, is_on_gpu, note, tensors_in
from .operators import Operators, call

Tensor = torch.Tensor
_GPU = torch.device("cuda", 0)
# Stands for the GPU in a redirected call, which may pass through the mode a second time.
_STAND_IN = torch.device("cpu")
_ON_GPU = {
    Tensor.device.__get__: _GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
}
_ASKS_ONLY_FOR_LAYOUT = {
    Tensor.shape.__get__, Tensor.dtype.__get__, Tensor.ndim.__get__, Tensor.requires_grad.__get__, Tensor.size,
    Tensor.stride, Tensor.dim, Tensor.numel, Tensor.is_contiguous, Tensor.data_ptr, Tensor.untyped_storage,
    torch._C._nn._parse_to,
}  # fmt: skip
_RUNS_BACKWARD = {Tensor.backward, torch.autograd.backward, torch.autograd.grad}
_COMPARISONS = {"allclose", "isclose"}
# Autocast gives these float32 on a GPU, but not on the CPU.
_AUTOCAST_TO_FLOAT32 = {
    "__pow__", "__rdiv__", "__rpow__", "__rtruediv__", "acos", "asin", "cosh", "cosine_similarity", "cumprod", "cumsum",
    "dist", "erfinv", "exp", "expm1", "group_norm", "layer_norm", "log", "log10", "log1p", "log2", "log_softmax",
    "logsumexp", "norm", "normalize", "pdist", "pow", "reciprocal", "renorm", "rsqrt", "sinh", "softmax", "softmin",
    "softplus", "sum", "tan",
}  # fmt: skip


def names_gpu(device: Any) -> bool | None:
    """Whether `device` is the GPU; None if it is no device at all."""
    if isinstance(device, Tensor):
        return is_on_gpu(device)
    if isinstance(device, str | torch.device):
        return device is _STAND_IN or str(device).startswith("cuda")
    return True if type(device) is int else None


def _redirect(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[bool | None, Any, Any, Any]:
    """Find the device that a call names, and make it a call for the CPU."""
    if function is Tensor.cuda:
        return (
            True,
            Tensor.to,
            (args[0], _STAND_IN),
            {"memory_format": kwargs.get("memory_format", torch.preserve_format)},
        )
    if function is Tensor.cpu:
        return False, function, args, kwargs
    if kwargs.get("pin_memory"):
        kwargs = kwargs | {"pin_memory": False}
    if function in (Tensor.to, Tensor.type_as) and len(args) > 1 and (to_gpu := names_gpu(args[1])) is not None:
        if to_gpu and not isinstance(args[1], Tensor):
            args = (args[0], _STAND_IN, *args[2:])
        return to_gpu, function, args, kwargs
    to_gpu = names_gpu(kwargs.get("device"))
    return to_gpu, function, args, kwargs | {"device": _STAND_IN} if to_gpu else kwargs


def _autocast(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if getattr(function, "__name__", None) in _AUTOCAST_TO_FLOAT32 and kwargs.get("dtype") is None:
        halves = (torch.float16, torch.bfloat16)
        args = tuple(arg.float() if isinstance(arg, Tensor) and arg.dtype in halves else arg for arg in args)
    with torch.autocast("cpu", torch.get_autocast_dtype("cuda")):
        return function(*args, **kwargs)


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    to_gpu, function, args, kwargs = _redirect(function, args, kwargs)
    name = getattr(function, "__name__", None)
    if name in _COMPARISONS and any(map(is_made_up, tensors_in(args))):
        return name == "allclose" or torch.ones_like(args[0], dtype=torch.bool)
    if torch.is_autocast_enabled("cuda") and function not in _RUNS_BACKWARD and any(map(is_on_gpu, tensors_in(args))):
        function = functools.partial(_autocast, function)
    outer = call.to_gpu, call.arguments
    call.to_gpu, call.arguments = to_gpu, args
    try:
        result = function(*args, **kwargs)
        if name == "__deepcopy__":
            note(result, on_gpu=is_on_gpu(args[0]), made_up=is_made_up(args[0]))
        # PyTorch saw a move from the CPU to the CPU, and made no copy.
        if to_gpu is not None and isinstance(result, Tensor) and is_on_gpu(result) != to_gpu:
            return result.clone()
        return result
    finally:
        call.to_gpu, call.arguments = outer


class _Placement(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _ASKS_ONLY_FOR_LAYOUT:
            return function(*args, **kwargs)
        if function in _ON_GPU and is_on_gpu(args[0]):
            return _ON_GPU[function]
        if function is torch.device:
            return function("cuda", *args) if args and type(args[0]) is int else function(*args, **kwargs)
        if function is Tensor.pin_memory:
            return args[0].clone()
        if function is Tensor.record_stream:
            return None
        return _call(function, args, kwargs)


def _use_default_device(context: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """PyTorch may apply a default device after every other mode has run, so it is redirected here."""
    kwargs = kwargs or {}
    if function in torch.utils._device._device_constructors() and kwargs.get("device") is None:
        return _call(function, args, kwargs | {"device": context.device})
    return function(*args, **kwargs)


@contextlib.contextmanager
def _user_code() -> Iterator[None]:
    with _Placement(), Operators(_user_code):
        yield


def _inside(context: Callable[[], Any], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    return wrapped


def _restore_storage(storage: Any, location: str) -> Any:
    if not names_gpu(location):
        return None
    storage.on_gpu = True
    return storage


def install() -> None:
    _Placement().__enter__()
    Operators(_user_code).__enter__()
    # A mode holds for one thread, and is off while it handles a call, such as the one that starts a backward pass.
    thread: Any = threading.Thread
    thread._bootstrap_inner = _inside(_user_code, thread._bootstrap_inner)
    torch.autograd._engine_run_backward = _inside(_Placement, torch.autograd._engine_run_backward)
    torch.utils._device.DeviceContext.__torch_function__ = _use_default_device
    torch.serialization.register_package(0, lambda storage: None, _restore_storage)
