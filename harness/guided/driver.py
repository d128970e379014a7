"""The process in which libFuzzer runs. It imports little at first, since Atheris instruments on import."""

import os
import random
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

from tilefuzz.harness.campaign.plan import Plan

LONGEST_INPUT = 1024
# Most bytes mean something else once an earlier one has changed, so a fresh tail often does best.
FRESH_TAILS = 0.5


def drive(plan: Plan, inputs: Path, guide: "Connection[object, object]") -> None:
    """For each input: send its bytes and its case, wait for the word to go on, and send whether it failed."""
    import atheris

    # LibFuzzer and Atheris report each step there.
    quiet = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(quiet, stream)
    with atheris.instrument_imports(include=["tilefuzz.compiler"], exclude=[]):
        import tilefuzz.compiler.faults.catalog
        import tilefuzz.compiler.pipeline  # noqa: F401
    from tilefuzz.harness.guided.trial import Trial
    from tilefuzz.ir.printer import print_case

    trial = Trial(plan)

    def try_input(data: bytes) -> None:
        case = trial.case(data)
        try:
            guide.send((data, print_case(case)))
            guide.recv()
            guide.send((trial.goes_wrong(case), time.process_time()))
        except (EOFError, ConnectionError):
            os._exit(0)

    def mutated(data: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        if chance.random() < FRESH_TAILS:
            return (data[: int(len(data) * chance.random() ** 3)] + chance.randbytes(most))[:most]
        return bytes(atheris.Mutate(data, most))

    flags = {"max_len": LONGEST_INPUT, "len_control": 0, "reduce_inputs": 0, "reload": 0, "timeout": 0}
    flags |= {
        "handle_int": 0,
        "handle_term": 0,
        "rss_limit_mb": plan.settings.memory,
        "seed": (plan.seed or 0) % 2**31,
    }
    arguments = [f"-{name}={value}" for name, value in flags.items()]
    atheris.Setup(
        [sys.argv[0], str(inputs), f"-exact_artifact_path={os.devnull}", *arguments],
        try_input,
        custom_mutator=mutated,
    )
    atheris.Fuzz()
