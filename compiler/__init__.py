"""The built-in compiler: schedule steps, lowering passes and CUDA C++ code generation."""
