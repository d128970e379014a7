"""Read each part of a case from Python's syntax tree. Nothing is ever executed."""
