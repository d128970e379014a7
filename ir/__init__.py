"""The one IR of source cases and lowered stages, with its parser and printer."""

import sys

# Every consumer recurses over the tree, and a case at the nesting limits needs more than 1,000 frames.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))
