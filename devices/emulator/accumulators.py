"""Check that the registers of `wgmma` are left alone until its wait, and are fenced after a change.

The emulator computes a product at once, so these checks are all that is asynchronous about its registers.
A move does not count as an access, since `ptxas` gives both ends one register.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tilefuzz.devices.emulator.clocks import Agent
from tilefuzz.devices.emulator.decoder import immediate, operands_of
from tilefuzz.devices.emulator.effects import Effects
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.lanes import Lanes, Step
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.syntax import registers_in
from tilefuzz.ir.outcomes import Verdict


class Issue(NamedTuple):
    """A product in flight, with the time at which each warp issued it, or else 0."""

    instruction: str
    times: Bits


class PendingProducts:
    """`changed` has, by product, the warps that have changed its registers and the instruction that did."""

    def __init__(self, lanes: Lanes) -> None:
        self.pending: dict[str, Issue] = {}
        self.changed: dict[int, tuple[Bits, str]] = {}
        self.has_fenced = np.zeros_like(lanes.active_warps())
        self.is_fenced = self.has_fenced

    def set(self, lanes: Lanes, names: Sequence[str], issue: Issue | None) -> None:
        """Say for the active warps which product, if any, is to write these registers."""
        merged: dict[int, Issue | None] = {}
        for name in names:
            old = self.pending.pop(name, None)
            if id(old) not in merged and (either := issue or old):
                times = np.where(lanes.active_warps(), issue.times if issue else 0, old.times if old else 0)
                merged[id(old)] = Issue(either.instruction, times) if times.any() else None
            if new := merged.get(id(old)):
                self.pending[name] = new

    def require_landed(self, lanes: Lanes, names: Sequence[str], instruction: str) -> None:
        for name in names:
            if (issue := self.pending.get(name)) and (early := lanes.gather(issue.times[lanes.warp])).any():
                who, register = lanes.who(int(early.argmax())), name.partition("#")[0]
                message = f"{who} touches a product's register {register} with no `wgmma.wait_group` before"
                raise KernelError(Verdict.RACE, message, issue.instruction, instruction)


class Accumulators:
    """`results` has the registers that may hold a result, and `feeds` the products that each one feeds."""

    def __init__(self, instructions: Sequence[Effects]) -> None:
        self.products = [item for item in instructions if item.instruction.opcode.startswith("wgmma.mma")]
        self.feeds: dict[str, set[int]] = {}
        self.results: set[str] = set()
        self.fragments = {name for item in self.products for name in fragment_of(item)}
        if not self.products:
            return
        moves = moves_among(instructions)
        self.results = reachable({write for item in self.products for write in item.writes}, moves)
        moves = [(result, source) for source, result in moves]
        for item in self.products:
            for name in reachable({each for each, width in item.reads.items() if width == 32}, moves):
                self.feeds.setdefault(name, set()).add(id(item.instruction))

    def steps_before(self, item: Effects) -> list[Step]:
        opcode, operands, _, text, _ = item.instruction
        reads, writes = ([r for r in rs if r in self.results] for rs in (item.reads, item.writes))
        if opcode.startswith("wgmma.mma"):
            inputs = [each for each in registers_in(operands[1:]) if each in self.results]
            return [
                issue_step(id(item.instruction), text, inputs, writes + self.as_sources(fragment_of(item)))
            ]
        if opcode.startswith("wgmma.wait_group"):
            return [wait_step(immediate(operands_of(item.instruction, 1)[0]))]
        if opcode.startswith(("wgmma.fence", "wgmma.commit_group")):
            return [fence_step if "fence" in opcode else commit_step]
        if is_move(item):
            return [move_step(reads, writes)] if writes else []
        fed = {product for write in item.writes for product in self.feeds.get(write, ())}
        writes += self.as_sources(item.writes)
        return [access_step(text, reads, writes, fed)] if reads or writes or fed else []

    def as_sources(self, names: Iterable[str]) -> list[str]:
        """A register of A may be read in flight but not written, so it is pending under another name."""
        return [f"{name}#source" for name in names if name in self.fragments]


def fragment_of(product: Effects) -> dict[str, int]:
    return registers_in(each for each in product.instruction.operands[1:2] if isinstance(each, list))


def is_move(item: Effects) -> bool:
    return item.instruction.opcode.startswith("mov.") and bool(registers_in(item.instruction.operands[1:]))


def moves_among(instructions: Sequence[Effects]) -> list[tuple[str, str]]:
    """Give the source and the result of each move between registers."""
    return [
        (source, result)
        for item in filter(is_move, instructions)
        for source in item.reads
        for result in item.writes
    ]


def reachable(names: set[str], edges: list[tuple[str, str]]) -> set[str]:
    while further := {end for start, end in edges if start in names} - names:
        names |= further
    return names


def issue_step(product: int, instruction: str, inputs: list[str], results: list[str]) -> Step:
    def step(lanes: Lanes) -> None:
        products, warps = lanes.unit(PendingProducts), lanes.active_warps()
        products.require_landed(lanes, inputs, instruction)
        if (warps & ~products.has_fenced).any():
            raise KernelError(
                Verdict.RACE, f"{lanes.who(0)} issues a product before any `wgmma.fence`", instruction
            )
        if product in products.changed and (warps & ~products.is_fenced & products.changed[product][0]).any():
            message = (
                f"{lanes.who(0)} changes a product's registers, and issues it with no `wgmma.fence` between"
            )
            raise KernelError(Verdict.RACE, message, products.changed[product][1], instruction)
        products.set(lanes, results, Issue(instruction, np.full(len(warps), lanes.history.tick())))

    return step


def fence_step(lanes: Lanes) -> None:
    """An optimiser may sink arithmetic past a fence, so a fence holds for its whole group of products."""
    products, warps = lanes.unit(PendingProducts), lanes.active_warps()
    products.has_fenced, products.is_fenced = products.has_fenced | warps, products.is_fenced | warps


def commit_step(lanes: Lanes) -> None:
    products, others = lanes.unit(PendingProducts), ~lanes.active_warps()
    products.is_fenced = products.is_fenced & others
    products.changed = {
        product: (warps & others, text) for product, (warps, text) in products.changed.items()
    }
    lanes.clocks.commit(Agent.PRODUCT, lanes.active_warps())


def wait_step(groups: int) -> Step:
    def step(lanes: Lanes) -> None:
        products, warps = lanes.unit(PendingProducts), lanes.active_warps()
        done = lanes.clocks.wait(Agent.PRODUCT, warps, groups) * warps
        issues = {id(issue): issue for issue in products.pending.values()}
        left = {
            key: issue._replace(times=issue.times * (issue.times > done)) for key, issue in issues.items()
        }
        left = {key: issue for key, issue in left.items() if issue.times.any()}
        products.pending = {name: left[id(old)] for name, old in products.pending.items() if id(old) in left}

    return step


def move_step(sources: list[str], results: list[str]) -> Step:
    def step(lanes: Lanes) -> None:
        if (products := lanes.unit(PendingProducts)).pending:
            products.set(lanes, results, next(filter(None, map(products.pending.get, sources)), None))

    return step


def access_step(instruction: str, reads: list[str], writes: list[str], fed: set[int]) -> Step:
    def step(lanes: Lanes) -> None:
        products, warps = lanes.unit(PendingProducts), lanes.active_warps()
        if products.pending:
            products.require_landed(lanes, reads + writes, instruction)
        products.changed.update(dict.fromkeys(fed, (warps, instruction)))

    return step
