"""Run the makers' own tests of Triton and TileLang under `tilefuzz run`."""
