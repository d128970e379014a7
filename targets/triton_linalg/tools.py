"""Find the tool under test and MLIR's tools, and decide which passes run."""

import hashlib
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.version import Version

from tilefuzz.ir.case import Options
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets.target import UsageError

# By the tool's file name. The last pass is the conversion itself.
PIPELINES = {
    "triton-shared-opt": ("--triton-to-linalg-experimental",),
    "triton-adapter-opt": (
        "--discrete-mask-access-conversion",
        "--triton-to-annotation",
        "--triton-to-unstructure",
        "--triton-to-hivm",
        "--triton-to-hfusion",
        "--triton-to-llvm",
        "--bubble-up-operation",
        "--triton-to-linalg=global-kernel=false named-ops=False",
    ),
    # That of triton-ascend 3.6.
    "triton-opt": (
        "--triton-control-flow-opt",
        "--triton-to-structured",
        "--discrete-mask-access-conversion",
        "--triton-to-annotation",
        "--triton-to-unstructure",
        "--triton-to-hivm",
        "--triton-to-hfusion",
        "--triton-to-llvm",
        "--bubble-up-operation",
        "--triton-to-structured",
        "--mark-redundant-reduce-index",
        "--triton-to-linalg=global-kernel=false named-ops=true enable-select-analysis=true",
    ),
}
USUAL_PASSES = "..."
# Options that name a program. They count only on the command line, so that no case file can start one.
PROGRAMS = {
    # A `triton-opt` on the PATH is more likely Triton's own, which knows no linalg.
    "tool": ("triton-shared-opt", "triton-adapter-opt"),
    "mlir-opt": ("mlir-opt-22", "mlir-opt"),
    "mlir-translate": ("mlir-translate-22", "mlir-translate"),
}
_HINTS = {"tool": "Build triton-shared, or unpack triton-ascend", "mlir-opt": "Install mlir-22-tools"}
# Passes may come from a case file too, so they name no path, no plugin and no output.
_PASS = re.compile(r"--(?!load-|mlir-|o=)[a-z][a-z0-9-]+(=[\w=, -]*)?", re.ASCII)
PROBE_SECONDS = 60


@dataclass(frozen=True)
class Tools:
    tool: str
    mlir_opt: str
    mlir_translate: str

    @classmethod
    def find(cls, options: Options) -> "Tools":
        return cls(*(_program(key, options) for key in PROGRAMS))

    def passes(self, text: str) -> list[str]:
        words = pass_words(text)
        usual = PIPELINES.get(Path(self.tool).name)
        if usual is None and USUAL_PASSES in words:
            raise UsageError(f"name the passes of {self.tool}, as in --option passes=--triton-to-linalg")
        return [each for word in words for each in (usual or () if word == USUAL_PASSES else (word,))]

    def require_working(self, passes: Sequence[str]) -> None:
        for command in ([self.tool, *passes], [self.mlir_opt], [self.mlir_translate, "--mlir-to-llvmir"]):
            try:
                done = subprocess.run(
                    command, input="module {}", capture_output=True, errors="replace", timeout=PROBE_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise BrokenEnvironmentError(f"{command[0]} does not run: {error}") from None
            said = done.stderr.strip().partition("\n")[0]
            if "Unknown command line argument" in said:
                raise UsageError(said)
            if done.returncode or not done.stdout:
                raise BrokenEnvironmentError(f"{command[0]} does not take an empty MLIR module. {said}")

    def version(self) -> str:
        """Give the version of the Python package that holds the tool, or else its hash.

        It has none itself.
        """
        path = Path(self.tool).resolve()
        for folder in path.parents:
            for package in distributions(path=[str(folder)]):
                if path.relative_to(folder).as_posix() in map(str, package.files or ()):
                    return f"{Version(package.version).public}+{re.sub(r'[^A-Za-z0-9]+', '.', package.name)}"
        with path.open("rb") as file:
            return f"0+sha{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"


def pass_words(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"passes: {error}") from None
    if not words:
        raise UsageError("passes must name at least one pass")
    for word in words:
        if word != USUAL_PASSES and not _PASS.fullmatch(word):
            raise UsageError(f"passes are written --name or '--name=key=value key=value', not {word!r}")
    return words


def pass_name(word: str) -> str:
    return word.removeprefix("--").partition("=")[0]


def _program(key: str, options: Options) -> str:
    names = (str(options[key]),) if key in options else PROGRAMS[key]
    if found := next(filter(None, map(shutil.which, names)), None):
        return str(Path(found).absolute())
    hint = _HINTS.get(key, _HINTS["mlir-opt"])
    raise BrokenEnvironmentError(
        f"There is no program {' or '.join(names)}. {hint}, and name it with --option {key}=PATH."
    )
