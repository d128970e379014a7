"""Analyses and rewrites of the IR that the built-in compiler, the outside targets and grouping share.

No fault is planted here. The oracles and the devices may not import this, so that they stay a second opinion.
"""
