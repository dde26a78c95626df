"""OpenMP offload in C, C++ and Fortran."""
