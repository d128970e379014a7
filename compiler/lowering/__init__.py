"""What several lowering passes share."""
