"""Readers for what NVIDIA's and AMD's back ends make of any language that goes straight to PTX or LLVM IR."""
