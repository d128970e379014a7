"""TileLang, tested through the CUDA that it emits."""
