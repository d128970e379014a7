"""The compilers that can be changed with no rebuild: where mistakes go, and how to fuzz the changed copy."""

import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.mutations.mistakes import Mutation, mutations_in

ROOT = Path(__file__).parents[2]
# All that serves `sm_80` and `sm_90` in each of the three parts, whether or not a campaign reaches it.
TILELANG_PARTS = {
    "passes": (
        "transform/add_bufstore_wrapper.py",
        "transform/decouple_type_cast.py",
        "transform/hoist_broadcast_values.py",
        "backend/pass_pipeline/pipeline_utils.py",
        "cuda/pipeline.py",
    ),
    "emitters": (
        "tileop/gemm/gemm_base.py",
        *(f"cuda/op/gemm/gemm_{name}.py" for name in ("fma", "mma", "wgmma")),
        *(f"cuda/intrinsics/macro/{name}_macro_generator.py" for name in ("mma", "wgmma")),
        *(f"cuda/intrinsics/layout/{name}.py" for name in ("mma_layout", "utils")),
    ),
    "headers": tuple(
        f"src/tl_templates/cuda/{name}.h"
        for name in (
            *("atomic", "barrier", "common", "copy", "copy_sm90", "cuda_fp4", "cuda_fp8", "intrin", "ldsm"),
            *("math", "reduce", "scan", "threadblock_swizzle", "instruction/mma", "instruction/wgmma"),
        )
    ),
}


@dataclass(frozen=True)
class Subject:
    """A copy of a compiler in `tree`. A campaign that starts in that folder with these `options` tests it."""

    tree: Path
    # The mutations of each part. A sample takes from the parts in turn.
    parts: Mapping[str, Sequence[Mutation]]
    options: Sequence[str]
    cpu_seconds: int


def builtin(tree: Path) -> Subject:
    for package in (ROOT / "tilefuzz").iterdir():
        if package.is_symlink():
            shutil.copytree(package, tree / package.name, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copytree(ROOT / "tilefuzz", tree / "tilefuzz", symlinks=True)
    files = sorted([*(tree / "compiler").rglob("*.py"), *(tree / "transforms").glob("*.py")])
    paths = [file.relative_to(tree) for file in files if file.parent.name != "faults"]
    found = [each for path in paths for each in mutations_in(tree, path, str(Path(*path.parts[1:])))]
    return Subject(tree, {"compiler": found}, (), cpu_seconds=60)


def tilelang(tree: Path, python: str) -> Subject:
    """The installed package is the baseline, and a script puts the copy ahead of it."""
    where = "import importlib.util as u; print(u.find_spec('tilelang').submodule_search_locations[0])"
    package = Path(subprocess.check_output([python, "-c", where], text=True).strip())
    for sibling in package.parent.glob("tilelang*"):
        shutil.copytree(sibling, tree / "site" / sibling.name)
    script = tree / "python"
    script.write_text(
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(tree / "site"))} exec {shlex.quote(python)} "$@"\n'
    )
    script.chmod(0o755)
    parts = {
        part: [
            each
            for file in files
            for each in mutations_in(tree, Path("site/tilelang", file), Path(file).name)
        ]
        for part, files in TILELANG_PARTS.items()
    }
    return Subject(
        tree, parts, ("--target=tilelang", f"--python={script}", f"--baseline={python}"), cpu_seconds=300
    )
