"""The adapter for Apache TVM."""
