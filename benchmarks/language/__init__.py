"""How much of a compiler's language, and which of its options, a campaign's sources use."""
