"""Small mechanical mistakes in a compiler, and whether a campaign catches them."""
