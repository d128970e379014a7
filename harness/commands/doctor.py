"""`doctor`: say what works here, and prove that a miscompile would be seen."""

from dataclasses import replace
from typing import Any

from tilefuzz.compiler.faults.catalog import FAULTS
from tilefuzz.devices.select import open_device
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.explore import explore
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.commands.output import Exit, say, say_json
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.ir.parser import parse
from tilefuzz.targets.registry import target_class, target_names
from tilefuzz.targets.target import DeviceKind, Settings

PROOF_FAULT = "cast-keeps-one-guard"
PROOF_DRAW = Draw(0, ("guarded-casts",))
PROOF_BATCHES = 20
PROOF_BATCH = 16


def doctor(settings: Settings, as_json: bool) -> Exit:
    target_class(settings.target)
    plain = Settings(device=settings.device, arch=settings.arch)
    targets = {
        name: target_health(settings if name == settings.target else replace(plain, target=name))
        for name in target_names()
    }
    devices = {kind: device_health(kind, settings.arch) for kind in ("emulator", "gpu")}
    proof = (
        prove(plain) if targets["builtin"]["works"] else health(False, "the built-in compiler does not work")
    )
    faults = {name: fault.summary for name, fault in FAULTS.items()}
    if as_json:
        say_json({"devices": devices, "targets": targets, "faults": faults, "proof": proof})
    else:
        for title, rows in (("Devices", devices), ("Targets", targets), ("Self-test", {"caught": proof})):
            say(title)
            for name, row in rows.items():
                detail = row["detail"].replace("\n", "\n" + " " * 18)
                say(f"  {name:10} {'yes' if row['works'] else 'no':4} {detail}")
        say("\n".join(["Faults for --plant", *(f"  {name:30} {text}" for name, text in faults.items())]))
    return Exit.NOTHING_NEW if proof["works"] and targets[settings.target]["works"] else Exit.BROKEN


def health(works: bool, detail: object) -> dict[str, Any]:
    return {"works": works, "detail": str(detail)}


def device_health(kind: DeviceKind, arch: str | None) -> dict[str, Any]:
    try:
        device = open_device(kind, arch)
    except BrokenEnvironmentError as error:
        return health(False, error)
    device.close()
    return health(True, device.description)


def target_health(settings: Settings) -> dict[str, Any]:
    try:
        with Checker(settings) as checker:
            return health(True, checker.identity)
    except BrokenEnvironmentError as error:
        return health(False, error)


def prove(settings: Settings) -> dict[str, Any]:
    """Fuzz with a fault planted until a case fails. That case must pass without the fault."""
    with Checker(replace(settings, plants=(PROOF_FAULT,))) as planted, Checker(settings) as sound:
        for start in range(0, PROOF_BATCHES * PROOF_BATCH, PROOF_BATCH):
            for found in planted.worker.call(
                planted.timeout, explore, PROOF_DRAW, range(start, start + PROOF_BATCH)
            ):
                if found.outcome.verdict.is_finding:
                    case = parse(found.text)
                    outcome, control = planted.check(case), sound.check(case)
                    works = outcome.blame in FAULTS[PROOF_FAULT].stages and control.verdict == "pass"
                    seen = f"gives {outcome.verdict} in {outcome.blame} on case {found.index + 1}"
                    return health(works, f"planted, {PROOF_FAULT} {seen}; not planted: {control}")
    return health(False, f"{PROOF_FAULT} was not caught in {PROOF_BATCHES * PROOF_BATCH} cases")
