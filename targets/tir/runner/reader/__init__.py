"""Read TIR, of TVM or of TileLang's fork of it, back into the text of a stage.

Nodes are told apart by their class names, which both share. Whatever has no known meaning makes the stage
unreadable, which only widens the blame; a guess could blame a pass that is right.
"""

from .nodes import UnreadableError
from .programs import StageReader

__all__ = ["StageReader", "UnreadableError"]
