"""Code that runs in the Python that has TVM."""
