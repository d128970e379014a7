"""A fuzzer for tensor and tile compilers."""
