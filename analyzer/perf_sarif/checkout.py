"""Copies a commit's files out of a repository. The action runs this on the host, so it needs only Python and git."""

import os
import subprocess
import tempfile
from pathlib import Path

from perf_sarif.errors import UsageError


def export(root: Path, ref: str, destination: Path) -> None:
    """Write the files of `ref`, leaving the work tree, the index and the repository as they are."""
    if not (root / ".git").exists():
        raise UsageError(f"--base needs a git repository, and {root} isn't in one. Use --base-dir or --baseline.")
    is_shallow = git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
    if not (commit := resolve(root, ref)):
        advice = " This clone is shallow: fetch it with `git fetch --depth=1 origin REF`, and pass --base FETCH_HEAD."
        raise UsageError(f"--base: the repository has no commit '{ref}'.{advice * is_shallow}")
    _export(root, commit, destination)


def _export(root: Path, commit: str, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    # `git archive` would leave out what .gitattributes keeps from releases, which is often the tests.
    with tempfile.TemporaryDirectory() as scratch:
        index = str(Path(scratch, "index"))
        git(root, "read-tree", "--no-sparse-checkout", commit, GIT_INDEX_FILE=index)
        prefix = f"--prefix={destination.as_posix()}/"
        git(root, "checkout-index", "--all", prefix, GIT_INDEX_FILE=index, GIT_LFS_SKIP_SMUDGE="1")
    for entry in git(root, "ls-tree", "-r", "-z", commit).split("\0"):
        description, _, path = entry.partition("\t")
        if description.startswith("160000") and (root / path / ".git").exists():
            # A shallow submodule has only the commit that is checked out.
            _export(root / path, resolve(root / path, description.split()[2]) or "HEAD", destination / path)


def resolve(root: Path, ref: str) -> str | None:
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except UsageError:
        return None


def git(root: Path, *arguments: str, **variables: str) -> str:
    # In a hook, git names the repository that is being committed to, which a submodule isn't.
    inherited = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    finished = subprocess.run(["git", *arguments], cwd=root, env=inherited | variables, capture_output=True)
    if finished.returncode:
        raise UsageError(f"git {arguments[0]} failed: {os.fsdecode(finished.stderr).strip()}")
    return os.fsdecode(finished.stdout)
