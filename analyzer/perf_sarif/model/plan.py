"""What a frontend plans to compile, and the protocol through which the rest of a scan has it compiled."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from perf_sarif.model.evidence import Evidence, Site
from perf_sarif.model.findings import Listing, Location
from perf_sarif.model.scan import Argument, LaunchSource


class Launch(Struct, frozen=True):
    """One way to start a kernel. Launches of one family differ only in guesses or test shapes."""

    source: LaunchSource
    site: Location
    origin: str  # such as "inferred from rms_norm"
    arguments: tuple[Argument, ...]
    tuning: str  # the arguments that shape the code, such as "BLOCK=64, num_warps=4"
    configs: tuple[str, ...]  # a label for each, the likeliest to be healthy first
    heaviest: int  # the config with the largest tiles and the most stages
    family: int
    guesses: tuple[tuple[str, str], ...] = ()  # what was guessed, and as what
    blind: frozenset[str] = frozenset()  # guessed arguments whose exact value nothing in the source supports
    on_demand: bool = False  # compiled only to test whether a finding rests on a guess
    doubt: str = ""  # why no finding from it can be more than a note
    stands_alone: bool = False  # its findings hold whatever the rest of its family shows
    shape: str = ""  # of its largest tensor, if it was recorded
    digests: tuple[str, ...] = ()  # of what each config compiles; a comparison uses them to pick among several


class Failure(Struct, frozen=True):
    kind: Literal[
        "rejected",  # the compiler refuses the kernel, whatever was guessed
        "unanalyzed",  # a guess, a missing piece or a time-out is, or may be, to blame
        "foreign",  # the kernel is meant for another vendor
    ]
    message: str
    remedy: str = ""
    site: Site = ()


class Compiled(Struct, frozen=True):
    result: Evidence | Failure
    cached: bool


class Job(Protocol):
    """One kernel on one architecture. A kernel in a header has one for each file that includes it."""

    @property
    def name(self) -> str: ...

    @property
    def language(self) -> str: ...

    @property
    def architecture(self) -> str: ...

    @property
    def head(self) -> Location: ...

    @property
    def head_lines(self) -> range:
        """Return the lines on which a comment speaks for the whole kernel."""

    def launches(self) -> Sequence[Launch] | Failure:
        """Return the launches to compile, or why there are none. May run the compiler's front end."""

    def compile(self, launch: int, config: int, *, backend: bool) -> Compiled:
        """Compile one variant, up to the IR or through the back end."""

    def locate(self, launch: int, site: Site, call: str = "") -> list[Location]:
        """Map a site to the user's files, innermost frame first. Never empty."""

    def listings(self, launch: int, config: int, place: Location, *, backend: bool) -> Sequence[Listing]:
        """Return the IR and the assembly that a line of source became, in a variant that was compiled."""


class Task(Protocol):
    """The unit of work: a Triton kernel, or a whole translation unit, on one architecture."""

    @property
    def name(self) -> str: ...

    @property
    def path(self) -> str: ...

    @property
    def architecture(self) -> str: ...

    @property
    def cost(self) -> int:
        """Estimate the compile time from the source alone, in bytes of Triton, so that the longest start first."""

    @property
    def key(self) -> str:
        """Identify all that its results come from. Empty if they can't be kept, as after a time-out."""

    def jobs(self) -> Sequence[Job]:
        """Return its kernels. Runs the compiler where only that can tell which there are."""


class Plan(Struct, frozen=True):
    """What one frontend found."""

    tasks: Sequence[Task]
    tools: dict[str, str]  # the compilers' versions
    notices: Sequence[str] = ()
