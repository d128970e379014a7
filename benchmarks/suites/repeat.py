"""Run dumped launches on the emulator again. A dump is a pickle, so give it only your own."""

import argparse
import pickle
import re
import time
from pathlib import Path

from tilefuzz.devices.device import Module
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.harness.running.messages import describe_fault


def verdict_of(path: Path) -> str:
    ptx, job = path.with_suffix(".ptx").read_text(encoding="utf-8"), pickle.loads(path.read_bytes())
    ((seen,),) = Emulator(re.search(r"\.target (sm_\d+)", ptx)[1]).run(Module(ptx), [job])
    return describe_fault(job.launches[0].entry, seen.fault) if seen.fault else "pass"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path, help=".job files, or folders of them")
    for given in parser.parse_args().dumps:
        for path in sorted(given.rglob("*.job")) if given.is_dir() else [given]:
            start = time.process_time()
            verdict = verdict_of(path)
            print(f"{path} ({time.process_time() - start:.2f} s): {verdict}", flush=True)
