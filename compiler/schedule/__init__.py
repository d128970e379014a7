"""The schedule steps. Each rewrites a kernel, or refuses where it cannot prove that to be right."""
