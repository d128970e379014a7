"""Code that runs beside an outside compiler, in that compiler's own interpreter.

It is stand-alone code for Python 3.10 or later. It never imports tilefuzz, and its modules import each
other relatively, because `boot.py` loads this folder under another name.
"""
