"""CUDA C++ for the last lowered stage."""
