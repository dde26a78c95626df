"""Downloads and unpacks the pinned packages."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "build/benchmarks"

PINS = {"liger-kernel": "0.8.5", "fla-core": "0.6.0"}


def unpacked(name: str, *, source: bool = False) -> Path:
    """Return the folder of a package's wheel or, with `source`, of its source distribution."""
    folder = FOLDER / "packages" / (f"{name}-{PINS[name]}" + "-source" * source)
    if not folder.exists():
        with tempfile.TemporaryDirectory() as scratch:
            kind = ["--no-binary", name] if source else ["--only-binary", name]
            download = ["download", "--quiet", "--no-deps", *kind, "--dest", scratch, f"{name}=={PINS[name]}"]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True)
            (archive,) = Path(scratch).iterdir()
            shutil.unpack_archive(archive, contents := Path(scratch, "contents"), None if source else "zip")
            folder.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(next(contents.iterdir()) if source else contents, folder)
    # The folder lies in our own checkout, whose root would otherwise be taken for the package's.
    (folder / ".git").mkdir(exist_ok=True)
    return folder
