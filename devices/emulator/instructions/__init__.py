"""One module for each group of instructions."""
