"""A stand-in for PyCUDA and the NVIDIA driver, for machines that have neither."""
