"""C++ as projects ship it: missing headers, feature macros, and templates that nothing instantiates."""

import pytest

from repository import commit, edit

RUNTIME = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"

NEEDS_A_LIBRARY = """
#include <solver/solver.h>
#include "../generated/version.h"
static solver_handle handle;
struct Plan { solver_plan inner; int size; };
__device__ float eased(float x) {
  return solver_ease(x);
}
__device__ float eased(double x) { return x; }
template <int STEP> __global__ void column(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x * STEP]; }
__global__ void through_helper(float* x) { x[threadIdx.x] = eased(x[threadIdx.x]); }
__global__ void through_struct(Plan plan, int* x) {
  *x = plan.size;
}
int main(int count, char** words) {
  solver::Options options(count, words);
  int runs = options.runs();
  for (int run = 0; run < runs; ++run) solver_step(handle);
  if (count > 1) {
    solver_start(&handle);
    column<1024><<<4096, 256>>>(nullptr, nullptr);
  }
}
SOLVER_TEST(suite, name) { through_helper<<<1, 1>>>(nullptr); }
"""

TEMPLATES = """
#define TILED __global__ __launch_bounds__(256)
#define WIDE TILED
#define FILL(name) template <class T> __global__ void name(T* x) { x[threadIdx.x] = 1; }
namespace ops {
enum class Order { rows = 1, columns = 2 };
template <class T, int N> struct Pack { static_assert(sizeof(T) * N == 8); T parts[N]; };
template <class T, int kWidth> struct Tile { using Element = T; static constexpr int kColumns = kWidth * 2; };

template <class T, Order kOrder> WIDE void strided(T* x) { x[threadIdx.x * 1024] = int(kOrder); }
template <int STEP = 1024> TILED void by_default(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x * STEP]; }
template <class T, int kVec> __global__ void packed(Pack<T, 2>* x) { Pack<T, kVec> p{}; x->parts[0] = p.parts[0]; }
template <class T, int kVec> __global__ void packed_too(T* x) { Pack<T, kVec> p{}; *x = p.parts[0]; }
template <class Shape> __global__ void tiled(typename Shape::Element* x) { x[threadIdx.x] = Shape::kColumns; }
template <int kBits> __global__ void dispatched(int* x) { x[threadIdx.x] >>= kBits; }
template <class T> __global__ void hopeless(T* x) { x->no_type_has_this(); }
FILL(filled)
__global__ void plain(int* x) { *x = 1; }

#define CASE(bits) case bits: { constexpr int kBits = bits; dispatched<kBits><<<1, 32>>>(x); break; }
template <class T, int kWidth> void launch(T* data, int* x, int bits) {
  static_assert(kWidth == 24 || kWidth == 48);
  using Shape = Tile<T, kWidth>;
  tiled<Shape><<<1, 32>>>(data);
  switch (bits) { CASE(3) CASE(5) }
}
}
"""

LANGUAGES = pytest.mark.parametrize(("suffix", "arch"), [("cu", "sm_90"), ("hip", "gfx942")])


def instances(result):
    kernels = (kernel for kernel in result.scan.kernels if kernel.status == "analyzed")
    return {launch.tuning for kernel in kernels for launch in kernel.outcomes[0].launches}


@pytest.mark.slow
@LANGUAGES
def test_a_missing_header_costs_only_the_kernels_that_need_it(workspace, suffix, arch):
    workspace.write(f"k.{suffix}", RUNTIME, NEEDS_A_LIBRARY)
    workspace.write(".gitmodules", '[submodule "s"]\n\tpath = third_party/solver\n')
    result = workspace.scan(arch=arch)
    assert result.statuses == {"column": "analyzed", "through_helper": "failed", "through_struct": "failed"}
    finding = result.only("uncoalesced-access")
    assert (finding.level, "compiled without solver/solver.h" in finding.flow[0].message) == ("warning", True)
    for note in result.findings("kernel-not-analyzed"):
        assert ("needs solver/solver.h" in note.message, "submodule third_party/solver" in note.fix) == (True, True)
    assert workspace.scan(arch=arch).scan.stats.compiled == 0


@pytest.mark.slow
@LANGUAGES
def test_templates_get_arguments_from_uses_defaults_and_guesses(workspace, suffix, arch):
    workspace.write(f"k.{suffix}", RUNTIME, TEMPLATES)
    result = workspace.scan(arch=arch)
    assert instances(result) == {
        "ops::strided<float, (ops::Order)1>",
        "ops::by_default<1024>",
        "ops::packed<float, 2>",
        "ops::packed_too<float, 2>",
        "ops::tiled<ops::Tile<float, 24> >",
        "ops::dispatched<3>",
        "ops::dispatched<5>",
        "ops::filled<float>",
        "ops::plain",
    }
    levels = {finding.kernel: finding.level for finding in result.findings("uncoalesced-access")}
    assert levels == {"strided": "note", "by_default": "warning"}
    assert (result.only("kernel-not-analyzed").kernel, result.findings(level="error")) == ("hopeless", [])


def test_a_kernel_behind_a_feature_macro_is_reported_and_one_for_another_gpu_is_skipped(workspace):
    def kernel(name):
        return f"\n__global__ void {name}(int* x) {{ *x = 1; }}\n"

    workspace.write("extra.cuh", kernel("included"))
    workspace.write(
        "k.cu",
        "#define NEWEST (__CUDA_ARCH__ >= 1000)\n#ifndef WITH_EXTRA",
        kernel("usual") + "#else" + kernel("extra") + "#endif\n#if NEWEST" + kernel("newest") + "#endif\n",
        "#ifdef USE_ROCM" + kernel("amd") + '#endif\n#if defined(WITH_MORE)\n#include "extra.cuh"\n#endif\n',
    )
    result = workspace.scan()
    skipped, failed = dict.fromkeys(("newest", "amd"), "skipped"), dict.fromkeys(("extra", "included"), "failed")
    assert result.statuses == {"usual": "analyzed", **skipped, **failed}
    fixes = {note.kernel: note.fix for note in result.findings("kernel-not-analyzed")}
    assert "WITH_EXTRA, add that to compile.defines" in fixes["extra"]
    assert "WITH_MORE" in fixes["included"]


@pytest.mark.slow
def test_headers_are_found_in_wheels_once_those_are_installed(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    source = (
        "#ifndef JIT_ARCH\n#error the JIT sets it\n#endif\nstatic_assert(JIT_ARCH == 900);\n#include <maths/gain.h>\n"
    )
    workspace.write("k.cu", source, "__global__ void damp(float* x) { x[threadIdx.x] *= GAIN; }")
    assert "needs maths/gain.h" in workspace.scan().only("kernel-not-analyzed").message
    headers = {
        "maths/data/include/maths/gain.h": "#include <units/one.h>",
        "units/include/units/one.h": "#define GAIN 0.1",
    }
    for path, text in headers.items():
        workspace.write(f"../site/{path}", text)
        workspace.write(f"../site/{path.partition('/')[0]}-1.0.dist-info/RECORD", f"{path},,\n")
    assert workspace.scan().only("fp64-arithmetic").kernel == "damp"


@pytest.mark.slow
def test_a_shared_headers_template_is_guessed_only_if_no_other_file_may_instantiate_it(workspace):
    workspace.write(
        "ops.cuh",
        "template <class T> __global__ void used(T* x) { *x = 1; }\n",
        "template <class T> __global__ void unused(T* x) { *x = 1; }\n",
        "template <class T> void run(T* x) { used<<<1, 32>>>(x); }\n",
        "#define RUN(x) run(x)\n",
    )
    workspace.write("a.cu", '#include "ops.cuh"')
    workspace.write("b.cu", '#include "ops.cuh"\nvoid go(short* x) { RUN(x); }')
    assert instances(workspace.scan()) == {"used<short>", "unused<float>"}


@pytest.mark.slow
def test_a_macro_that_a_script_passes_is_guessed_for_the_kernels_that_need_it(workspace):
    body = "(const float* x, float* y) {{ y[threadIdx.x] = x[threadIdx.x * {}]; }}\n"
    kernels = {"fixed": "1024", "tuned": "STEP", "misspelt": "STPE"}
    workspace.write(
        "k.cu", *(f"__global__ __launch_bounds__(64) void {name}{body.format(step)}" for name, step in kernels.items())
    )
    workspace.write("jit.py", 'FLAGS = ["-DSTEP=512"]')
    result = workspace.scan()
    assert result.statuses == {"fixed": "analyzed", "tuned": "analyzed", "misspelt": "failed"}
    levels = {finding.kernel: finding.level for finding in result.findings("uncoalesced-access")}
    assert levels == {"fixed": "warning", "tuned": "note"}


REBINDING = """
#include <mylib/types.h>
template <class T> struct Step { static constexpr int n = 32; };
template <> struct Step<float> {
  static constexpr int n = 1;
  mylib::tag tag;
};
__global__ void specialised(float* x) {
  x[threadIdx.x * Step<float>::n] = 0;
}
__device__ float eased(float x) { return x; }
__device__ mylib::real eased(short x)
{ return 2 * x; }
__device__ float eased(int x) {
  return mylib::scale * x;
}
__global__ void overloaded(short* x) {
  *x = eased(*x);
}
template <class T> __global__ void two(T* x) {
  *x = eased(*x);
}
void run(float* x, int* k) {
  two<<<1, 256>>>(x);
  two<<<1, 256>>>(k);
}
"""


@pytest.mark.slow
def test_a_kernel_never_gets_other_code_in_place_of_what_was_cut(workspace):
    workspace.write("k.cu", REBINDING)
    lost = dict.fromkeys(("specialised", "overloaded", "two<int>"), "failed")
    assert workspace.scan().statuses == {"two": "analyzed", **lost}


def test_a_guess_that_the_assembler_refuses_costs_no_other_kernel(workspace):
    workspace.write(
        "k.cu",
        'template <class T> __global__ void newer(T*) { asm volatile("griddepcontrol.wait;"); }\n',
        "template <class T> __global__ void fill(T* x) { *x = 1; }\n",
    )
    assert workspace.scan(arch="sm_80").statuses == {"newer": "failed", "fill": "analyzed"}


def test_a_change_to_the_script_that_passes_a_macro_reaches_its_kernel(workspace):
    workspace.write("k.cu", "__global__ void tuned(float* x) { x[threadIdx.x * STEP] = 0; }")
    script = workspace.write("jit.py", 'FLAGS = ["-DSTEP=1"]')
    commit(workspace.root)
    edit(script, "=1", "=64")
    assert workspace.scan("--base", "HEAD", "--changed").statuses == {"tuned": "analyzed"}


@pytest.mark.parametrize(
    ("declaration", "statement"),
    [
        ("template <class T> concept Small = sizeof(T) < 8;", "*x = Small<float>;"),
        ("__device__ consteval int four() { return 4; }", "*x = four();"),
        ("template <class T> requires (sizeof(T) < 8) struct Small { T one; };", "*x = sizeof(Small<float>);"),
        # These only end in those words. C++20 would refuse the variable's name.
        ("struct my_concept {}; my_concept one = {}; int it_requires(int);", "int char8_t = 1; *x = char8_t;"),
    ],
)
def test_the_standard_is_guessed_from_whole_words(workspace, declaration, statement):
    workspace.write("k.cu", f"{declaration}\n__global__ void fill(float* x) {{ {statement} }}\n")
    assert workspace.scan(arch="sm_80").statuses == {"fill": "analyzed"}
