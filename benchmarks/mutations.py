"""What the fuzzer misses: make small mechanical mistakes in the built-in compiler, and fuzz each."""

import argparse
import ast
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.running import TILEFUZZ, Saved, print_table

ROOT = Path(__file__).parents[1]
HARMLESS = ROOT / "benchmarks" / "harmless_mutations.toml"
CAMPAIGN_SEED = 2
LIMIT_SECONDS = 60
FLIPPED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}


@dataclass(frozen=True)
class Mutation:
    """`name` has no line number, so that edits elsewhere leave it alone."""

    name: str
    path: Path
    old: ast.expr
    new: ast.expr

    def rank(self, seed: int) -> float:
        line = self.path.read_bytes().splitlines()[self.old.lineno - 1].strip()
        words = (seed, self.path.relative_to(ROOT).as_posix(), line, *map(ast.unparse, (self.old, self.new)))
        return random.Random(repr(words)).random()

    def text(self) -> bytes:
        """The file with the mistake in it. Columns count bytes."""
        lines, old = self.path.read_bytes().splitlines(keepends=True), self.old
        assert old.end_lineno
        before = b"".join(lines[: old.lineno - 1]) + lines[old.lineno - 1][: old.col_offset]
        after = b"".join(lines[old.end_lineno - 1 :])[old.end_col_offset :]
        return before + f"({ast.unparse(self.new)})".encode() + after


def mistakes(node: ast.AST) -> Iterator[ast.expr]:
    """A flipped comparison, an off-by-one, or a dropped condition."""
    match node:
        case ast.Compare(left, [op], comparators) if type(op) in FLIPPED:
            yield ast.Compare(left, [FLIPPED[type(op)]()], comparators)
        case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)):
            yield left
        case ast.BinOp(_, ast.Sub() | ast.FloorDiv() | ast.Mod()):
            yield ast.BinOp(node, ast.Add(), ast.Constant(1))
        case ast.BoolOp(op, values):
            for dropped in range(len(values)):
                yield ast.BoolOp(op, values[:dropped] + values[dropped + 1 :])


def all_mutations() -> Iterator[Mutation]:
    for path in sorted([*(ROOT / "compiler").rglob("*.py"), *(ROOT / "transforms").glob("*.py")]):
        if path.parent.name == "faults":
            continue
        tree = ast.parse(path.read_bytes())
        # Before Python 3.12, a node inside an f-string does not know its place.
        quoted = {
            node for text in ast.walk(tree) if isinstance(text, ast.JoinedStr) for node in ast.walk(text)
        }
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr) and node not in quoted]
        seen = Counter[str]()
        for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
            for new in mistakes(node):
                name = f"{Path(*path.relative_to(ROOT).parts[1:])}: {ast.unparse(node)} -> {ast.unparse(new)}"
                seen[name] += 1
                yield Mutation(name if seen[name] == 1 else f"{name} #{seen[name]}", path, node, new)


def fuzzed(mutation: Mutation, tree: Path) -> dict[str, Any]:
    """The first confirmed finding of a campaign on a copy of the code, or else why there is none."""
    copy = tree / mutation.path.relative_to(ROOT)
    copy.write_bytes(mutation.text())
    options = [f"--seed={CAMPAIGN_SEED}", f"--cpu-time={LIMIT_SECONDS}", "--jobs=1", "--first", "--json"]
    try:
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as summary:
            command = [*TILEFUZZ, "fuzz", f"--out={out}", *options]
            with subprocess.Popen(command, cwd=tree, stdout=summary, stderr=subprocess.PIPE) as campaign:
                # There is no need to wait for the reduction.
                while campaign.poll() is None and not any(Path(out).glob("findings/*/finding.json")):
                    time.sleep(0.2)
                campaign.send_signal(signal.SIGTERM)
                errors = campaign.communicate()[1].decode()
            summary.seek(0)
            return result_of(summary.read(), errors)
    finally:
        copy.write_bytes(mutation.path.read_bytes())


def result_of(summary: bytes, errors: str) -> dict[str, Any]:
    if "does not pass a trivial case" in errors:
        return {"verdict": "fails at the start", "seconds": 0}
    if not summary:
        return {"verdict": "broke the campaign", "message": errors}
    findings = json.loads(summary)["findings"]
    if first := min(findings, key=lambda finding: finding["found_after_cpu_seconds"], default=None):
        return {"verdict": first["verdict"], "seconds": first["found_after_cpu_seconds"]}
    return {"verdict": "survived"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1, help="chooses the mutations")
    parser.add_argument("--save", type=Path, help="a file for the results so far; a used one goes on")
    parser.add_argument("--harmless-too", action="store_true", help=f"also fuzz those in {HARMLESS.name}")
    args = parser.parse_args()
    harmless = tomllib.loads(HARMLESS.read_text(encoding="utf-8"))
    possible = sorted(all_mutations(), key=lambda mutation: mutation.rank(args.seed))
    saved, results = Saved(args.save), []
    with tempfile.TemporaryDirectory() as tree:
        for package in (ROOT / "tilefuzz").iterdir():
            if package.is_symlink():
                shutil.copytree(package, Path(tree, package.name), ignore=shutil.ignore_patterns("*.pyc"))
        shutil.copytree(ROOT / "tilefuzz", Path(tree, "tilefuzz"), symlinks=True)
        control = saved.get("control", fuzzed, replace(possible[0], new=possible[0].old), Path(tree))
        if control["verdict"] != "survived":
            sys.exit(f"The campaign fails with no mutation at all: {control}")
        for mutation in possible[: args.count]:
            if mutation.name in harmless and not args.harmless_too:
                results.append({"verdict": "harmless"})
                continue
            results.append(saved.get(mutation.name, fuzzed, mutation, Path(tree)))
            if mutation.name in harmless:
                is_quiet = results[-1]["verdict"] == "survived"
                results[-1] = {"verdict": "harmless" if is_quiet else "caught, though listed as harmless"}
            print(f"{results[-1]['verdict']}: {mutation.name} (line {mutation.old.lineno})", flush=True)
    print(f"\n{len(results)} of {len(possible)} possible mutations.")
    print_table(["Result", "Mutations"], Counter(result["verdict"] for result in results).most_common())
    if seconds := [result["seconds"] for result in results if "seconds" in result]:
        print(f"Caught after a median of {median(seconds):.0f} CPU-seconds, and at most {max(seconds):.0f}.")
