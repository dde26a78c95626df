"""CUDA and HIP, which differ only in the compiler."""
