"""The interpreter, and the checks that turn two runs into a verdict."""
