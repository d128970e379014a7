"""Faults that can be planted in the built-in compiler, to prove that the fuzzer sees them."""
