"""Finds the lines that a change wrote and that no variant compiled, of which a comparison can say nothing."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from perf_sarif.model.findings import Location, Step, Verdict
from perf_sarif.model.scan import Kernel
from perf_sarif.model.source import Line, lines_in, texts_of
from perf_sarif.rules.line_not_analyzed import RULE

_STRING_OR_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|#.*""")
_TRAILING_COMMA = re.compile(r",(?=[)\]}])")
_REMEDY = "Declare a launch that takes this branch under {table} in the config, or record a test that does."


def with_uncompiled_edits(kernel: Kernel, former: Kernel | None, compiled: Collection[Line]) -> Kernel:
    """Add a note for each branch with such lines. `compiled` has the lines that any kernel's variants reached."""
    missed = kernel.code_not_compiled.difference(compiled)
    # An old baseline has no text to compare.
    if not missed or (former and former.source in ((), kernel.source)):
        return kernel
    edited = missed.intersection(_edited(kernel, former)) if former else missed
    texts = texts_of(kernel.source)
    branches = ([line for line in stretch.lines if line in edited] for stretch in kernel.lines_not_compiled or ())
    notes = [_note(kernel, lines, texts.get(lines[0], "")) for lines in branches if lines]
    outcomes = (
        replace(each, verdicts=(*each.verdicts, *(replace(n, suppressed=each.ignored.get(RULE.id)) for n in notes)))
        if each.status == "analyzed"
        else each
        for each in kernel.outcomes
    )
    return replace(kernel, outcomes=tuple(outcomes))


def _edited(kernel: Kernel, former: Kernel) -> Iterator[Line]:
    """Yield the lines that differ in more than layout, and those beside a deletion of code that wasn't compiled."""
    (old_lines, old), (lines, new) = _bare_lines(former), _bare_lines(kernel)
    was_missed = lines_in(former.lines_not_compiled or ())
    for change, old_start, old_end, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if change == "delete" and was_missed.issuperset(old_lines[old_start:old_end]):
            yield from lines[max(start - 1, 0) : start + 1]
        elif _joined(old[old_start:old_end]) != _joined(new[start:end]):
            yield from lines[start:end]


def _bare_lines(kernel: Kernel) -> tuple[list[Line], list[str]]:
    """Return the lines that hold code, and their text with no comments or spaces."""
    texts = texts_of(kernel.source).items()
    bare = {line: "".join(_STRING_OR_COMMENT.sub(r"\1", text).replace("'", '"').split()) for line, text in texts}
    return [line for line, text in bare.items() if text], list(filter(None, bare.values()))


def _joined(texts: Sequence[str]) -> str:
    return _TRAILING_COMMA.sub("", "".join(texts))


def _note(kernel: Kernel, lines: Sequence[Line], text: str) -> Verdict:
    (path, first), (_, last) = lines[0], lines[-1]
    code = text.strip()
    place = Location(
        path, first, len(text) - len(text.lstrip()) + 1, len(text.rstrip()) + 1, text, f"{kernel.name} {code}"
    )
    what = "this line" if first == last else f"lines {first} to {last}"
    message = f"No variant of {kernel.name} compiled {what}, so the change there wasn't compared."
    flow = (Step("source", place, "in a branch that no launch takes"),)
    remedy = _REMEDY.format(table="[[triton.launch]]" if kernel.language == "triton" else "[[call]]")
    return Verdict(RULE.id, "note", place, message, remedy, flow, observed=None, state="new")
