"""Families of kernels, each a grammar written against one source of choices."""
