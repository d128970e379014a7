"""Run real PTX on the CPU, with every thread as a NumPy lane, and see the faults that a GPU hides."""
