"""Checking, blame, reduction, campaigns, the command line and the pytest plugin."""
