"""The page of findings, which is written from the corpus."""
