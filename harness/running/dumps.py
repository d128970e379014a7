"""Save a launch, so that it can be debugged without its program."""

import itertools
import pickle
from pathlib import Path

from tilefuzz.devices.device import Job, Module


def dump(folder: Path, module: Module, job: Job) -> None:
    """Write `NUMBER-ENTRY.ptx`, and the pickled job beside it as `.job`."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(len(list(folder.glob("*.job")))):
        path = folder / f"{number:04}-{job.launches[0].entry[:100]}.job"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:  # Another of the program's processes was quicker.
            continue
        path.write_bytes(pickle.dumps(job))
        path.with_suffix(".ptx").write_text(module.ptx, encoding="utf-8")
        return
