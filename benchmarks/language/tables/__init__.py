"""One module for each target, named after it. Its `LANGUAGE` holds the target's table of exceptions."""
