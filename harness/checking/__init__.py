"""Give cases their verdicts and blame, in worker processes, and hold them to what a corpus expects."""
