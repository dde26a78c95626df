"""Stand in for Triton's GPU driver and for the kernels that it would load."""

from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from .settings import settings
from .values import is_tensor


class _Driver:
    def __init__(self) -> None:
        self.utils = self

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        target = settings().target
        if target.vendor == "amd":
            return GPUTarget("hip", target.name, target.warp_size)
        major, minor = target.capability
        return GPUTarget("cuda", major * 10 + minor, target.warp_size)

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        target = settings().target
        properties = {
            "max_shared_mem": target.shared_per_block,
            "max_num_regs": 65536,
            "multiprocessor_count": target.units,
            "warpSize": target.warp_size,
            "sm_clock_rate": 1_700_000,
            "mem_clock_rate": 1_600_000,
            "mem_bus_width": 5120,
        }
        amd_only = {"arch": target.name, "max_threads_per_sm": target.threads_per_unit}
        return properties | amd_only if target.vendor == "amd" else properties

    def get_device_capability(self, device: Any = None) -> tuple[int, ...]:
        return tuple(settings().target.capability)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass


class _CompiledKernel:
    """Host code sizes its grid from these, and divides by them, so they are small but not zero."""

    n_regs = 32
    n_spills = 0
    n_max_threads = 1024
    function = packed_metadata = None

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        self.name = name
        self.asm: dict[str, str] = defaultdict(str)
        defaults = {"num_warps": 4, "num_stages": 3, "num_ctas": 1}
        options = {option: arguments.get(option, default) for option, default in defaults.items()}
        self.metadata = SimpleNamespace(name=name, shared=1024, **options)

    def run(self, *args: Any, **kwargs: Any) -> None:
        pass

    _init_handles = launch_metadata = run

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return self.run


def _forget_outputs(value: Any) -> None:
    if isinstance(value, tuple):
        for item in value:
            _forget_outputs(item)
    elif is_tensor(tensor := getattr(value, "base", value)):
        from .memory import forget_if_output

        forget_if_output(tensor)


def pretend_to_run(kernel: Any, arguments: dict[str, Any]) -> _CompiledKernel:
    _forget_outputs(tuple(arguments.values()))
    return _CompiledKernel(kernel.__name__, arguments)


def install() -> None:
    triton.runtime.driver._default = _Driver()
    triton.runtime.driver.reset_active()
