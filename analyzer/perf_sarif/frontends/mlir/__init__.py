"""MLIR's GPU dialect, lowered to NVVM and ROCDL."""
