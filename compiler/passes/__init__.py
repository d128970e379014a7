"""The lowering passes, one a file. Each takes a kernel and gives a kernel that means the same."""
