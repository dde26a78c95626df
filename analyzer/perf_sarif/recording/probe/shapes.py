"""Judge whether a launch's sizes look like a model's or like a test's. The main process uses this too."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

_TOY_ELEMENTS = 2**14


def tensors_in(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """The tensors among encoded values, including those in tuples and descriptors."""
    for value in values:
        if isinstance(value, list):
            yield from tensors_in(value)
        elif isinstance(value, dict):
            yield from [value] if "tensor" in value and "strides" in value else tensors_in(value.values())


def _is_round(shape: list[int]) -> bool:
    *outer, width = [size for size in shape if size != 1] or [1]
    # Batch sizes and head counts are small, and need not be multiples of 16.
    return width % 16 == 0 and all(size <= 16 or size % (4 if size <= 128 else 16) == 0 for size in outer)


def oddness(arguments: Iterable[Any]) -> int:
    """Count the ways in which encoded arguments are unusual: misaligned, ragged or tiny. 0 is ordinary."""
    tensors = list(tensors_in(arguments))
    largest = max((math.prod(tensor["shape"]) for tensor in tensors), default=_TOY_ELEMENTS)
    # Offsets, scales and statistics have any length in a real model too.
    main = [tensor for tensor in tensors if math.prod(tensor["shape"]) * 8 > largest]
    misaligned = any(tensor["offset"] for tensor in main)
    ragged = not all(_is_round(tensor["shape"]) for tensor in main)
    return misaligned + ragged + (largest < _TOY_ELEMENTS)
