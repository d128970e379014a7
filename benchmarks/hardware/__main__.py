"""Record kernels with the emulator's answers, or replay such a file on a GPU and list each disagreement.

The exit status is 1 if a source gave no kernel, if no kernel ran, or if one disagrees.
"""

import argparse
from contextlib import closing
from pathlib import Path

from benchmarks.hardware.record import from_launches, from_target, record
from benchmarks.hardware.recording import UnreadableError, read
from benchmarks.hardware.replay import replay
from tilefuzz.devices.architectures import DEFAULT_ARCH
from tilefuzz.devices.select import open_device
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets.target import UsageError


def succeeds(args: argparse.Namespace) -> bool:
    if args.command == "replay":
        with closing(open_device("gpu")) as gpu:
            return replay(gpu, read(args.file))
    sources = {word: from_target(word, args.arch, args.cases) for word in args.targets}
    sources |= {str(folder): from_launches(folder) for folder in args.launches}
    if not sources:
        raise UsageError("name a target, or a folder of launches")
    return record(args.file, sources)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hardware", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    recorder = commands.add_parser("record", help="needs the compilers, and no GPU")
    recorder.add_argument("file", type=Path)
    recorder.add_argument("targets", nargs="*", metavar="TARGET[=PYTHON]")
    recorder.add_argument("--arch", default=DEFAULT_ARCH, help="the card that will replay the file")
    recorder.add_argument("--cases", type=int, default=300, help="drawn for each target")
    recorder.add_argument(
        "--launches",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="launches that `tilefuzz run` dumped; they are pickles, so name only your own",
    )
    commands.add_parser("replay", help="needs a GPU and PyCUDA").add_argument("file", type=Path)
    try:
        parser.exit(0 if succeeds(parser.parse_args()) else 1)
    except (BrokenEnvironmentError, UsageError, UnreadableError, OSError) as error:
        parser.exit(2, f"{error}\n")
