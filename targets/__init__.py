"""One adapter per compiler under test."""
