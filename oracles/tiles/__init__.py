"""What tile operations mean, evaluated with NumPy on whole tiles."""
