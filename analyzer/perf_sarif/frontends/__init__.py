"""One frontend per language: each finds kernels, plans their launches and has them compiled."""
