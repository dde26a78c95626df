"""Compile GPU kernels without a GPU and report what the compiler made slow."""

__version__ = "0.1.0"
