"""Which lines of TileLang's Python and of its CUDA headers each case reaches."""
