"""Finds single-precision values that were promoted to double, and what promoted them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from perf_sarif.evidence.native.outputs import Source
from perf_sarif.evidence.native.program import Function
from perf_sarif.model.evidence import DoubleOp, Op

_PROMOTION = re.compile(r"cvt[\w.]*\.f64\.(?:f32|f16|bf16)$|fpext (?:float|half|bfloat) to double")
_ARITHMETIC = re.compile(
    r"(?:add|sub|mul|fma|div|sqrt|rsqrt|rcp)[\w.]*\.f64$|f(?:add|sub|mul|div) double|call llvm\.(?:fma|sqrt)\w*\.f64"
)
_DATA = re.compile(r"(?:ld|st|atom|red)\.global[\w.:]*\.f64$|(?:load|store) (?:<\d x )?double.*addrspace\(1\)")
DOUBLE_LITERAL = re.compile(r"(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|M_[A-Z0-9_]+)(?![\w.])")
_ASKED_FOR = re.compile(r"\bdouble\s*(?:[()>{]|\w+\s*=)")
# C++ has no single-precision form of these for a float and an integer, and C has none at all.
_FUNCTION = re.compile(r"\b(pow|exp|log|sqrt|sin|cos|tanh|erf)\s*\(")


def has_double_data(function: Function, name: str) -> bool:
    is_declared = re.search(r"\bdouble\d?(?: const)?\*", name)
    return bool(is_declared) or any(_DATA.match(each.text) for each in function.statements)


def read_double_ops(function: Function, source: Source, parameters: Sequence[str]) -> Iterator[DoubleOp]:
    if not any(_PROMOTION.match(each.text) for each in function.statements):
        return
    promoted = {each.site[0].line for each in function.statements if each.site and _PROMOTION.match(each.text)}
    by_line: dict[tuple[str, int], list[Op]] = defaultdict(list)
    for block in function.blocks.values():
        for statement in block.statements:
            if statement.site and statement.site[0].line in promoted and _ARITHMETIC.match(statement.text):
                by_line[statement.site[0].file, statement.site[0].line].append(function.op(statement, block.label))
    doubles = [each.split()[-1] for each in parameters if re.search(r"\bdouble\s+\w+$", each)]
    for ops in by_line.values():
        line = source.line(ops[0].site[0])
        causes = [
            *(f"{each} is a double" for each in DOUBLE_LITERAL.findall(line)),
            *(f"the argument {each} is a double" for each in doubles if re.search(rf"\b{each}\b", line)),
            *(f"{each} works in double precision here" for each in _FUNCTION.findall(line)),
        ]
        is_explicit = bool(_ASKED_FOR.search(line)) or not causes
        origin = f"a float is converted on line {ops[0].site[0].line}" if is_explicit else causes[0]
        yield from (DoubleOp(op, 1, origin, is_explicit) for op in ops)
