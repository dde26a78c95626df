import os
import subprocess
import sys

from perf_sarif.engine.cache import Cache
from support import COPY, HIDDEN_STRIDE

CALLER = """
from helper import scaled

@triton.jit
def caller(x_ptr):
    tl.store(x_ptr, scaled(tl.load(x_ptr)))
"""


def scan(workspace, *flags):
    return workspace.scan("--cache-dir", workspace.root.parent / "cache", *flags)


def test_comments_layout_and_moved_files_compile_nothing(workspace):
    original = workspace.kernels(HIDDEN_STRIDE)
    cold = scan(workspace)
    original.unlink()
    reformatted = HIDDEN_STRIDE.replace("    x = tl.load(", "    # why\n\n    x = tl.load(\n        ")
    workspace.kernels("# a licence\n", reformatted, name="moved/ops.py")
    warm = scan(workspace)
    assert (cold.scan.stats.cached, warm.scan.stats.compiled) == (0, 0)
    assert [(each.path, each.line) for each in warm.findings()] == [("moved/ops.py", 11)]


def test_an_edited_helper_compiles_only_its_users(workspace):
    workspace.kernels(CALLER, HIDDEN_STRIDE)
    workspace.kernels("@triton.jit\ndef scaled(x):\n    return x * 2\n", name="helper.py")
    cold = scan(workspace)
    workspace.kernels("@triton.jit\ndef scaled(x):\n    return x * 3\n", name="helper.py")
    edited = scan(workspace)
    assert edited.scan.stats.compiled == len(cold.scan.kernels[0].outcomes[0].variants)
    assert edited.scan.stats.cached == len(cold.scan.kernels[1].outcomes[0].variants)


def test_damaged_entries_are_misses_and_change_no_result(workspace):
    workspace.kernels(HIDDEN_STRIDE, COPY)
    cold = scan(workspace, "--jobs", 1)
    for entry in workspace.root.parent.glob("cache/*/*/*"):
        entry.write_bytes(entry.read_bytes()[:10])
    again = scan(workspace, "--jobs", 2)
    assert again.scan.stats.compiled == cold.scan.stats.compiled
    assert (again.scan.kernels, again.scan.findings) == (cold.scan.kernels, cold.scan.findings)


def test_a_cache_that_cannot_be_written_is_explained(workspace):
    workspace.kernels(COPY)
    result = workspace.scan("--cache-dir", "ops.py/cache")
    assert (result.code, "Use --cache-dir or --no-cache" in result.err) == (3, True)


def test_the_entries_used_longest_ago_are_evicted(tmp_path):
    cache = Cache(tmp_path)
    for age, key in enumerate(("aa", "bb", "cc")):
        cache.put(key, key)
        os.utime(entry := next(tmp_path.glob(f"*/*/{key}")), (age, age))
    cache.get("aa", str)
    cache.trim(2 * entry.stat().st_size)
    assert [cache.get(key, str) for key in ("aa", "bb", "cc")] == ["aa", None, "cc"]


def test_the_main_process_imports_neither_triton_nor_torch(workspace):
    workspace.kernels(COPY)
    code = "import sys; from perf_sarif.cli import run; print(run(['scan']), {'triton', 'torch'} & set(sys.modules))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert output.splitlines()[-1] == "0 set()"
