"""Make `torch.cuda` and its relatives describe one idle GPU of the target's kind."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from .placement import names_gpu
from .settings import settings

_DOES_NOTHING = (
    "init", "_lazy_init", "_lazy_call", "_sleep", "set_device", "set_device_index", "set_stream", "synchronize",
    "empty_cache", "ipc_collect", "set_rng_state", "set_rng_state_all", "reset_peak_memory_stats",
    "reset_max_memory_allocated", "reset_accumulated_memory_stats", "set_per_process_memory_fraction",
    "set_sync_debug_mode", "graph_pool_handle",
)  # fmt: skip
_IS_ZERO = (
    "current_device", "current_device_index", "_exchange_device", "_maybe_exchange_device", "memory_allocated",
    "max_memory_allocated", "memory_reserved", "max_memory_reserved", "initial_seed",
)  # fmt: skip


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _Idle(contextlib.ContextDecorator):
    """Something that takes any arguments, and can be entered to no effect."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        pass


class _Event(_Idle):
    record = wait = synchronize = _returning(None)
    query = _returning(True)
    # Benchmarks repeat until a time is used up, so a long one ends them soonest.
    elapsed_time = _returning(1000.0)


class _Stream(_Idle):
    device = torch.device("cuda", 0)
    cuda_stream = stream_id = device_index = priority = 0
    wait_event = wait_stream = synchronize = _returning(None)
    query = _returning(True)
    is_capturing = _returning(False)
    record_event = _returning(_Event())


class _Graph(_Idle):
    capture_begin = capture_end = replay = reset = pool = register_generator_state = _returning(None)


_CpuGenerator = torch.Generator


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __call__(cls, device: Any = "cpu") -> Any:
        return _CpuGenerator("cpu" if names_gpu(device) else device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _CpuGenerator)


def _properties(target: Any) -> SimpleNamespace:
    return SimpleNamespace(
        name=target.device_name,
        major=target.capability[0],
        minor=target.capability[1],
        gcnArchName=f"{target.name}:sramecc+:xnack-" if target.vendor == "amd" else target.device_name,
        total_memory=target.memory,
        multi_processor_count=target.units,
        max_threads_per_multi_processor=target.threads_per_unit,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        warp_size=target.warp_size,
        shared_memory_per_block=target.shared_per_block if target.vendor == "amd" else 48 * 1024,
        shared_memory_per_block_optin=target.shared_per_block,
        shared_memory_per_multiprocessor=target.shared_per_unit,
        L2_cache_size=32 * 1024**2,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid="00000000-0000-0000-0000-000000000000",
    )


def _replacements(target: Any) -> dict[str, Any]:
    stream = _Stream()
    has_bfloat16 = target.vendor == "amd" or target.capability[0] >= 8
    answers = {
        **dict.fromkeys(_DOES_NOTHING),
        **dict.fromkeys(_IS_ZERO, 0),
        "is_available": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_accelerator": torch.device("cuda"),
        "get_device_properties": _properties(target),
        "get_device_capability": tuple(target.capability),
        "get_device_name": target.device_name,
        "get_arch_list": [target.name],
        "mem_get_info": (target.memory, target.memory),
        "get_memory_info": (target.memory, target.memory),
        "memory_stats": defaultdict(int),
        "memory_summary": "",
        "current_stream": stream,
        "default_stream": stream,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
    }
    return {
        **{name: _returning(answer) for name, answer in answers.items()},
        **dict.fromkeys(("device", "device_of", "device_index", "stream", "StreamContext", "graph"), _Idle),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or has_bfloat16,
        "default_generators": (_CpuGenerator(),),
        "Stream": _Stream,
        "ExternalStream": _Stream,
        "Event": _Event,
        "CUDAGraph": _Graph,
    }


def install() -> None:
    target = settings().target
    for name, replacement in _replacements(target).items():
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.accelerator):
            if hasattr(module, name):
                setattr(module, name, replacement)
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = torch.cuda.nvtx.mark = _returning(0)
    torch._C._cuda_getCurrentRawStream = _returning(0)
    torch.Stream, torch.Event = _Stream, _Event
    torch.Generator = _AnyGenerator("Generator", (_CpuGenerator,), {})
    if target.vendor == "amd":
        torch.version.cuda, torch.version.hip = None, torch.version.hip or "7.0.0"
    else:
        torch.version.cuda, torch.version.hip = torch.version.cuda or "13.0", None
