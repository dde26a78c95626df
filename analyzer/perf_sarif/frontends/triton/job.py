"""One Triton kernel on one architecture."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perf_sarif.engine.cache import Cache, digest, source_digest
from perf_sarif.engine.workers import WorkerLost
from perf_sarif.evidence import triton as readers
from perf_sarif.evidence.outputs import Rejected
from perf_sarif.evidence.ttgir import UnreadableOutput
from perf_sarif.frontends.triton import failures, source_map
from perf_sarif.frontends.triton.compiler import Compiler, triton_target
from perf_sarif.frontends.triton.launches import Packed, PackedLaunch
from perf_sarif.model import evidence
from perf_sarif.model.evidence import Evidence, Site
from perf_sarif.model.findings import Location
from perf_sarif.model.plan import Compiled, Failure, Launch
from perf_sarif.targets import Target

LARGEST_GUESSED_TILE = 1 << 17
REPAIR_COMPILES = 24

_READERS = source_digest(Path(readers.__file__).parent, Path(evidence.__file__).parent)


@dataclass
class TritonJob:
    name: str
    head: Location
    head_lines: range
    target: Target
    compiler: Compiler
    cache: Cache
    planned: list[PackedLaunch] | Failure
    language: str = "triton"
    _repairs: Packed = field(default_factory=dict)
    _lowered_now: set[str] = field(default_factory=set)

    @property
    def architecture(self) -> str:
        return self.target.name

    @property
    def cost(self) -> int:
        return sum(len(unit["source"]) for launch in self._launches for unit in launch.bundle.units)

    @property
    def _launches(self) -> list[PackedLaunch]:
        return self.planned if isinstance(self.planned, list) else []

    def launches(self) -> Sequence[Launch] | Failure:
        if isinstance(self.planned, Failure):
            return self.planned
        self.planned = [launch if launch.on_demand else self._repaired(launch) for launch in self.planned]
        self.planned = [self._changed(each, self._repairs) if each.on_demand else each for each in self.planned]
        return [launch.described() for launch in self.planned]

    def _request(self, launch: PackedLaunch, config: int) -> dict[str, Any]:
        has_guessed_tiles = any(
            type(launch.configs[config].get(name)) is int for name in launch.guessed & launch.constexprs
        )
        return {
            "units": launch.bundle.units,
            "arguments": launch.configs[config],
            "positional": launch.positional,
            "target": triton_target(self.target),
            "largest_tile": LARGEST_GUESSED_TILE if has_guessed_tiles else None,
        }

    def _rejection(self, launch: PackedLaunch) -> Rejected | None:
        request = self._request(launch, 0)
        try:
            lowered, is_fresh = self.compiler.lower(request)
        except WorkerLost:
            return None  # compiling the variant will report it
        if is_fresh:
            self._lowered_now.add(digest(request))
        return lowered if isinstance(lowered, Rejected) else None

    def _repaired(self, launch: PackedLaunch) -> PackedLaunch:
        """Change guesses one at a time, for as long as that moves the compiler's complaint on."""
        if not launch.guessed or not (rejected := self._rejection(launch)) or rejected.kind == "foreign":
            return launch
        current, budget, made = launch, REPAIR_COMPILES, Packed()
        while rejected is not None:
            changes = itertools.chain([self._repairs] * (not made), failures.other_guesses(rejected, current))
            for change in changes:
                trial = self._changed(current, change)
                if trial.configs == current.configs:
                    continue
                if (budget := budget - 1) < 0:
                    return launch
                outcome = self._rejection(trial)
                if outcome is None or _position(outcome) > _position(rejected):
                    current, rejected, made = trial, outcome, made | change
                    break
            else:
                return launch
        self._repairs = made
        return current

    def _changed(self, launch: PackedLaunch, change: Packed) -> PackedLaunch:
        change = {name: value for name, value in change.items() if name in launch.guessed}
        resized = [name for name, value in change.items() if type(value) is int]
        doubt = f"{', '.join(resized)} had to be guessed again before it compiled" if resized else launch.doubt
        return replace(launch, configs=tuple(config | change for config in launch.configs), doubt=doubt)

    def compile(self, launch: int, config: int, *, backend: bool) -> Compiled:
        packed = self._launches[launch]
        request = self._request(packed, config)
        key = digest(self.compiler.identity, _READERS, request, backend)
        if known := self.cache.get(key, Evidence):
            return Compiled(known, cached=True)
        is_fresh = digest(request) in self._lowered_now
        try:
            lowered, ran = self.compiler.lower(request)
            assembled, is_fresh = None, is_fresh or ran
            if backend and not isinstance(lowered, Rejected):
                assembled, ran = self.compiler.assemble(request, lowered)
                is_fresh |= ran
            if isinstance(lowered, Rejected) or isinstance(assembled, Rejected):
                rejected = assembled if isinstance(assembled, Rejected) else lowered
                assert isinstance(rejected, Rejected)
                version = self.compiler.installation.version
                return Compiled(failures.explain(rejected, packed, self.target, version), cached=not is_fresh)
            is_gluon = packed.bundle.units[0]["kind"] == "gluon"
            found = readers.read_evidence(
                lowered, assembled, self.target, _numbers(request["arguments"]), hand_scheduled=is_gluon
            )
        except WorkerLost as lost:
            return Compiled(failures.explain_loss(lost), cached=False)
        except UnreadableOutput as error:
            remedy = "Report this to perf-sarif, with the Triton version."
            return Compiled(Failure("unanalyzed", f"perf-sarif can't read {error}", remedy), cached=not is_fresh)
        self.cache.put(key, found)
        return Compiled(found, cached=not is_fresh)

    def locate(self, launch: int, site: Site, call: str = "") -> list[Location]:
        bundle = self._launches[launch].bundle if site else None
        found = [source_map.locate(bundle, frame, call * (i == 0)) for i, frame in enumerate(site) if bundle]
        return [each for each in found if each] or [self.head]


def head_lines(node: ast.FunctionDef) -> range:
    first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
    last = max(getattr(each, "end_lineno", None) or node.lineno for each in ast.walk(node.args))
    return range(first, min(last + 2, max(node.body[0].lineno, last + 1)))


def _position(rejected: Rejected) -> list[tuple[int, int]]:
    """Order failures by how far the compile got. One with no place came after the front end."""
    if rejected.kind == "oversized":
        return [(1 << 20, 0)]
    return [(frame.line, frame.column) for frame in rejected.places] or [(-1, 0)]


def _numbers(arguments: Packed) -> dict[str, int]:
    """Return each integer argument's value, and each pointer's distance from a 16-byte boundary."""
    pointers = {name: value.get("offset", 0) for name, value in arguments.items() if isinstance(value, dict)}
    return pointers | {
        name: int(value) for name, value in arguments.items() if isinstance(value, int) and abs(value) < 2**62
    }
