"""Run a user's own program, and emulate the kernels that it launches."""
