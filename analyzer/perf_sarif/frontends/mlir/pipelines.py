"""The passes that take a file to the back ends. $ARCH stands for the architecture, such as sm_90a or gfx942."""

# On the whole file, after its transform script and the config's pipeline. Each skips what is done already.
OUTLINING = {
    "nvidia": ("convert-nvgpu-to-nvvm", "gpu-launch-sink-index-computations", "gpu-kernel-outlining"),
    "amd": ("gpu-launch-sink-index-computations", "gpu-kernel-outlining"),
}

_TO_BRANCHES = (
    "convert-linalg-to-loops",
    "convert-vector-to-scf",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
)
_LEFT_OVERS = ("convert-vector-to-llvm", "convert-to-llvm", "canonicalize", "cse", "reconcile-unrealized-casts")

# Inside each gpu.module, so that neither host code nor another module can make it fail.
LOWERING = {
    "nvidia": (*_TO_BRANCHES, "convert-gpu-to-nvvm", "convert-nvvm-to-llvm", *_LEFT_OVERS),
    "amd": (*_TO_BRANCHES, "convert-gpu-to-rocdl{chipset=$ARCH runtime=HIP}", *_LEFT_OVERS),
}

# Any fuller kind makes PTX a debug target, which turns ptxas's optimiser off.
LINES = {
    "nvidia": "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}",
    "amd": "ensure-debug-info-scope-on-llvm-func{emission-kind=LineTablesOnly}",
}

# For AMD it stops at optimised LLVM IR, which we analyse before llc goes on.
SERIALIZING = {
    "nvidia": 'gpu-module-to-binary{format=isa toolkit="$TOOLKIT"}',
    "amd": 'gpu-module-to-binary{format=llvm toolkit="$TOOLKIT"}',
}
