"""Measure speed, and how soon faults are found. Run each module as `python -m benchmarks.NAME`."""
