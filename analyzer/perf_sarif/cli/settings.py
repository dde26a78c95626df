"""The options that several commands share, and the settings that they add up to."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec
import platformdirs

from perf_sarif.config import Config, find_config, load_config
from perf_sarif.files import find_root
from perf_sarif.rules import RULES
from perf_sarif.targets import find_target

Command = TypeVar("Command", bound=Callable[..., Any])


def options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


shared_options = options(
    click.option("--arch", multiple=True, metavar="A[,B]", help="Architectures or GPU names. [default: sm_90,gfx942]"),
    click.option("--python", metavar="EXE", help="The interpreter whose Triton compiles."),
    click.option("--config", "config_file", type=click.Path(exists=True, dir_okay=False, path_type=Path)),
)


class Settings(msgspec.Struct, frozen=True):
    root: Path
    paths: list[Path]
    config: Config
    config_file: Path | None
    flagged: tuple[str, ...]  # the settings that flags gave


def read_settings(paths: Sequence[Path], config_file: Path | None, arch: Sequence[str], **flags: Any) -> Settings:
    """Combine the config file with the flags that were given, which win."""
    resolved = [path.resolve() for path in paths or [Path()]]
    root = find_root(resolved)
    start = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in resolved]))
    # Outside git the scanned folder is the root, but the settings are still where the user stands.
    here = Path.cwd()
    config_file = config_file or find_config(start, here if root.is_relative_to(here) else root)
    config = load_config(config_file, RULES) if config_file else Config()
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if arch:
        given["arch"] = tuple(find_target(name.strip()).name for names in arch for name in names.split(","))
    given.setdefault("cache_dir", config.cache_dir or platformdirs.user_cache_dir("perf-sarif"))
    return Settings(root, resolved, msgspec.structs.replace(config, **given), config_file, tuple(given))
