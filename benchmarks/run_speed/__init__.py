"""How fast `tilefuzz run` is beside Triton's interpreter."""
