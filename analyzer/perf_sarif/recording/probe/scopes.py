"""Collect what it takes to compile a kernel again: the jit functions it reaches, and the names that they read."""

import ast
import functools
import textwrap
from typing import Any

from triton.runtime.jit import JITFunction

from .project import Place, project_path
from .values import encode

_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")

# For each name, the attributes that are read from it, and from those in turn.
Reads = dict[str, "Reads"]


def place_of(function: Any) -> Place | None:
    """The line of a jit function's `def`, or of its generator; None if it is not the project's."""
    path = project_path(function.fn.__code__.co_filename)
    if path is None:
        return getattr(function, "perf_sarif_generator", None)
    return {"path": path, "line": function.starting_line_number + _written("".join(function.raw_src))[0]}


@functools.cache
def _written(decorated: str) -> tuple[int, str]:
    """How many lines precede the `def`, and the text from there on."""
    lines = textwrap.dedent(decorated).splitlines(keepends=True)
    start = next(index for index, line in enumerate(lines) if line.startswith("def "))
    return start, "".join(lines[start:])


@functools.cache
def _reads(source: str, local_names: tuple[str, ...]) -> Reads:
    reads: Reads = {}

    def visit(node: ast.AST, hidden: tuple[str, ...]) -> Reads:
        if isinstance(node, ast.Attribute):
            return visit(node.value, hidden).setdefault(node.attr, {})
        if isinstance(node, ast.Name) and node.id not in hidden:
            return reads.setdefault(node.id, {})
        for child in ast.iter_child_nodes(node):
            visit(child, hidden)
        return {}

    for part in ast.iter_child_nodes(ast.parse(source).body[0]):
        # Defaults and annotations are evaluated outside the function.
        visit(part, local_names if isinstance(part, ast.stmt) else ())
    return reads


class Scope:
    """Encodes values, and remembers the jit functions among them."""

    def __init__(self) -> None:
        self._functions: list[tuple[Any, dict[str, Any]]] = []

    def encode(self, value: Any) -> Any:
        return encode(value, self.refer)

    def refer(self, function: Any) -> dict[str, Any]:
        for known, reference in self._functions:
            if known is function:
                return reference
        place = place_of(function) or {"path": f"<{function.fn.__module__}>", "line": 0}
        reference = {"path": place["path"], "name": function.fn.__code__.co_name, "line": place["line"]}
        # A factory makes several functions from one `def`.
        if twins := sum(reference.items() <= other.items() for _, other in self._functions):
            reference["instance"] = twins
        self._functions.append((function, reference))
        return reference

    def describe(self) -> list[dict[str, Any]]:
        # The list grows as the loop meets more helpers.
        return [self._describe(function, reference) for function, reference in self._functions]

    def _describe(self, function: Any, reference: dict[str, Any]) -> dict[str, Any]:
        code = function.fn.__code__
        visible = function.get_capture_scope()
        reads = _reads(function.src, code.co_varnames + code.co_cellvars)
        names = {name: self._encode_read(visible[name], reads[name]) for name in sorted(reads) if name in visible}
        options = {name: self.encode(value) for name in _JIT_OPTIONS if (value := getattr(function, name, None))}
        kind = "constexpr" if not isinstance(function, JITFunction) else "gluon" if function.is_gluon() else "jit"
        description = {**reference, "kind": kind, "names": names, "options": options}
        if not project_path(code.co_filename) or function.src != _written("".join(function.raw_src))[1]:
            description["source"] = function.src
        return description

    def _encode_read(self, value: Any, attributes: Reads) -> Any:
        encoded = self.encode(value)
        if not (attributes and isinstance(encoded, dict) and "opaque" in encoded):
            return encoded
        present = sorted(name for name in attributes if hasattr(value, name))
        return {"module": {name: self._encode_read(getattr(value, name), attributes[name]) for name in present}}
