"""A worker that outlived a killed parent would hold its memory, or the GPU, for ever."""

import os
import threading
from multiprocessing import parent_process


def die_with_parent() -> None:
    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
