"""A temporary folder that is removed however its users end, even by `kill -9`."""

import multiprocessing
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

SWEEP = 'read _; command -p rm -rf -- "$1"'


class Scratch:
    """A shell removes `path` once every process that holds `lifeline` has gone."""

    def __init__(self) -> None:
        self.path = Path(tempfile.gettempdir(), f"tilefuzz-{uuid.uuid4().hex[:12]}")
        watched, self.lifeline = multiprocessing.Pipe(duplex=False)
        with watched:
            # In a session of its own, it outlives a signal to our process group.
            self._sweeper = subprocess.Popen(
                ["/bin/sh", "-c", SWEEP, "sh", self.path], stdin=watched.fileno(), start_new_session=True
            )
        self.path.mkdir(mode=0o700)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._sweeper.kill()
        self._sweeper.wait()
        self.lifeline.close()
