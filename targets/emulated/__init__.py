"""The GPU that a user's program sees under `tilefuzz run`."""
