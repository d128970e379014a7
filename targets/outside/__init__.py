"""What the adapters of outside compilers share."""
