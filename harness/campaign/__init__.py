"""Draw cases, check them, and turn the failures into one finding per cause."""
