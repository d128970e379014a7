"""Gluon, the language in Triton's wheel that leaves every layout to its user."""
