"""The process in which libFuzzer runs. It imports little at first, since Atheris instruments on import."""

import os
import random
import sys
import time
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from tilefuzz.generators.choices import ByteChoices
from tilefuzz.harness.campaign.plan import Plan

LONGEST_INPUT = 1024
# The first bytes choose the family and its features. Left to itself, libFuzzer stays with a few of those.
FRESH_INPUTS = 0.6
# Most bytes mean something else once an earlier one has changed, so a fresh tail often does best.
FRESH_TAILS = 0.5
LENGTHS_KEPT = 10**6
# The guide keeps the time, since the driver also waits for it inside a try. To Atheris, 0 means at once.
NEVER_SECONDS = 10**8


def drive(plan: Plan, inputs: Path, guide: "Connection[object, object]") -> None:
    """Send each input's bytes and case, wait for the word to go on, and send whether it failed."""
    import atheris

    # LibFuzzer and Atheris report each step there.
    quiet = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(quiet, stream)
    # Atheris instruments all of a package that is first imported there, so the IR comes before.
    for module in ("build", "printer", "schedules", "tilings", "typecheck"):
        import_module(f"tilefuzz.ir.{module}")
    with atheris.instrument_imports(include=["tilefuzz"]):
        import tilefuzz.compiler.faults.catalog
        import tilefuzz.compiler.pipeline  # noqa: F401
    from tilefuzz.harness.campaign.guided.trial import Trial
    from tilefuzz.harness.checking.judge import harness_error
    from tilefuzz.ir.printer import print_case

    trial = Trial(plan)
    # How many bytes of each input made its case. To change the others would give the same case again.
    used: dict[int, int] = {}

    def try_input(data: bytes) -> None:
        choices = ByteChoices(data)
        case = None
        try:
            case = trial.case(choices)
            made: object = print_case(case)
        except Exception as error:
            made = harness_error(error)
        used[hash(data)] = choices.used
        if len(used) > LENGTHS_KEPT:
            used.clear()
        try:
            guide.send((data, made))
            guide.recv()
            guide.send((bool(case and trial.goes_wrong(case)), time.process_time()))
        except (EOFError, ConnectionError):
            os._exit(0)

    def mutated(data: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        data = data[: used.get(hash(data))]
        if chance.random() < FRESH_INPUTS:
            head = b""
        elif chance.random() < FRESH_TAILS:
            head = data[: int(len(data) * chance.random())]
        else:
            head = atheris.Mutate(data, len(data) + 1)
        return bytes(head + chance.randbytes(most))[:most]

    flags = {
        "max_len": LONGEST_INPUT,
        "len_control": 0,
        "reduce_inputs": 0,
        "reload": 0,
        "timeout": NEVER_SECONDS,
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
