"""The grammar that the families of tiles share, so that their features meet."""
