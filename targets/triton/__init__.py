"""Triton, and the writer of Triton source that the triton-linalg target shares."""
