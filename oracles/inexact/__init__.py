"""Values that a compiler may approximate, as intervals that hold every result which it is allowed to give."""
