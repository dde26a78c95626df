"""Runs a command in the job's container or, without one, on the runner. Paths are the same in both."""

import csv
import io
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from action.job import Job
from perf_sarif.errors import ScanError


class Sandbox:
    def __init__(self, job: Job, work: Path) -> None:
        self._job = job
        self.tools = Path("/opt/perf-sarif/bin") if job.image else work / "perf-sarif/bin"

    def install(self) -> None:
        if not self._job.image:
            self.check("making an environment", [sys.executable, "-m", "venv", self.tools.parent])
            self.check("installing perf-sarif", [self.tools / "pip", "install", "-q", os.environ["GITHUB_ACTION_PATH"]])

    def check(
        self,
        task: str,
        command: Sequence[str | Path],
        *,
        readable: Mapping[Path, Path] = {},
        writable: Mapping[Path, Path] = {},
        network: bool = False,
        good: Sequence[int] = (0,),
    ) -> None:
        """The mappings lead from where the command sees a file or folder to where it is."""
        if self._job.image:
            mounts = [_mount(*each, "readonly") for each in readable.items()]
            mounts += [_mount(*each) for each in writable.items()]
            command = [
                *("docker", "run", "--rm", "--init", f"--user={os.getuid()}:{os.getgid()}"),
                *("--cap-drop=ALL", "--security-opt=no-new-privileges", *["--network=none"] * (not network)),
                *("--env=HOME=/tmp", "--env=USER=perf-sarif", f"--workdir={self._job.root}", *mounts),
                *(f"--entrypoint={command[0]}", "--", self._job.image, *command[1:]),
            ]
        code = subprocess.run(command, cwd=self._job.root, stdin=subprocess.DEVNULL).returncode
        if code not in good:
            raise ScanError(f"{task} failed with exit code {code}. The log above says why.")


def _mount(seen: Path, actual: Path, *options: str) -> str:
    csv.writer(row := io.StringIO(), lineterminator="").writerow(
        ["type=bind", f"source={actual}", f"target={seen}", *options]
    )
    return f"--mount={row.getvalue()}"
