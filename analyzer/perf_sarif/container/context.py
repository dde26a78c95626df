"""Packs the Dockerfile's build context, so that the image holds the same perf-sarif as the host."""

import io
import tarfile
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_IN_WHEEL = _PACKAGE / "container/recipe"
_RECIPE = (
    "Dockerfile",
    "README.md",
    "container/cuda.txt",
    "container/triton.txt",
    "pyproject.toml",
    "scripts/install-toolchains.sh",
)


def build_context() -> bytes:
    """Return a tar archive that depends on the files' contents alone."""
    home = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent.parent
    files = {name: home / name for name in _RECIPE} | {
        f"analyzer/perf_sarif/{path.relative_to(_PACKAGE).as_posix()}": path
        for path in _PACKAGE.rglob("*")
        if path.is_file() and path.suffix != ".pyc" and not path.is_relative_to(_IN_WHEEL)
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, path in sorted(files.items()):
            data, entry = path.read_bytes(), tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
