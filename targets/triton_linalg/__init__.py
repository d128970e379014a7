"""Lowerings from Triton to linalg, in the style of triton-shared."""
