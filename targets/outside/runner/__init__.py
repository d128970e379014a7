"""What every runner shares. A runner is code that runs beside an outside compiler, in its own interpreter.

It is stand-alone code for Python 3.10 or later. It never imports tilefuzz, and its modules import each other
relatively, because `boot.py` loads the folder `targets` under another name.
"""
