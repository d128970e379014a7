"""Shrink a failing case until nothing more can go."""
