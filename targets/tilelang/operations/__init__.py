"""Turn statements on tiles into TileLang's operations and `T.Parallel` loops, and give each tile a scope."""
