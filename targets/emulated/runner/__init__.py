"""What stands in for a GPU inside the user's program, whichever compiler that uses.

Tensors stay in host memory. Each launch sends the memory that it can reach to `tilefuzz run`, which emulates
the kernel and sends back what changed.
"""
