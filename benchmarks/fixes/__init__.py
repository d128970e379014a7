"""Measure how many of TileLang's recent bug fixes can be written as a case."""
