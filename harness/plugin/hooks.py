"""Collect `.tile` files as tests. Until it meets one, this imports nothing but pytest."""

import argparse
import re
import zlib
from pathlib import Path

import pytest


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected K/N with K from 1 to N, not {text!r}")
    return int(match[1]), int(match[2])


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tilefuzz", "replay .tile files").addoption
    add("--tilefuzz-target", metavar="NAME", help="the compiler; builtin, unless the cases name another")
    parser.addini("tilefuzz_target", "the compiler, unless --tilefuzz-target names one")
    add("--tilefuzz-python", metavar="PATH", help="the Python that has the outside compiler")
    add(
        "--tilefuzz-device",
        default="auto",
        choices=["auto", "gpu", "emulator"],
        help="what runs CUDA kernels",
    )
    add("--tilefuzz-arch", metavar="sm_NN", help="the CUDA architecture to compile for")
    add("--tilefuzz-option", action="append", default=[], metavar="KEY=VALUE", help="a target's setting")
    add("--tilefuzz-plant", action="append", default=[], metavar="FAULT", help="a fault to plant in builtin")
    add("--tilefuzz-shard", type=shard, metavar="K/N", help="run only the K-th of N parts of the .tile files")
    add("--tilefuzz-timeout", type=float, metavar="SECONDS", help="when a small case counts as hung")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tile: a .tile file that tilefuzz replays")
    config.option.tilefuzz_target = config.option.tilefuzz_target or config.getini("tilefuzz_target")
    # Under xdist, only the controller sees every result.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Verdicts(is_shard=bool(config.getoption("tilefuzz_shard"))))


class Verdicts:
    """Fails a session in which cases ran and none was checked, or which lacks a target."""

    def __init__(self, is_shard: bool) -> None:
        self.is_shard = is_shard
        self.skipped = self.checked = 0
        self.is_misused = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        properties = dict(report.user_properties)
        self.is_misused |= "tile" in report.keywords and "usage error" in properties
        if "tile" in report.keywords and (report.when == "call" or report.skipped):
            is_skipped = report.skipped and not hasattr(report, "wasxfail")
            is_skipped &= properties.get("verdict") != "compiled"
            # A shard may happen to get only cases that were never meant to be checked on this target.
            self.skipped += is_skipped and not (self.is_shard and properties.get("foreseen"))
            self.checked += not is_skipped

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_misused:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif self.skipped and not self.checked and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self.skipped and not self.checked:
            terminalreporter.write_line("tilefuzz: every case was skipped, so nothing was checked", red=True)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if file_path.suffix.lower() != ".tile":
        return None
    # A campaign's raw cases are no tests until someone keeps them.
    is_raw = any((folder / "campaign.sqlite").exists() for folder in file_path.parents[1:3]) and (
        file_path.parent.name in ("cases", "unexamined") or file_path.with_name("report.txt").exists()
    )
    if is_raw and not parent.session.isinitpath(file_path):
        return None
    from tilefuzz.harness.plugin.items import TileFile

    return TileFile.from_parent(parent, path=file_path)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if chosen := config.getoption("tilefuzz_shard"):
        part, parts = chosen

        def is_ours(item: pytest.Item) -> bool:
            # By name, so that a case keeps its shard when others are added or the order changes.
            return (
                not item.get_closest_marker("tile") or zlib.crc32(item.path.name.encode()) % parts == part - 1
            )

        config.hook.pytest_deselected(items=[item for item in items if not is_ours(item)])
        items[:] = filter(is_ours, items)


def pytest_sessionfinish(session: pytest.Session) -> None:
    """A small corpus leaves some shards empty, and that is no failure."""
    config = session.config
    if config.getoption("tilefuzz_shard") and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        paths = [config.invocation_params.dir / argument for argument in config.args]
        from tilefuzz.harness.checking.corpus import case_files

        if any(file.suffix.lower() == ".tile" for file in case_files(paths)):
            session.exitstatus = pytest.ExitCode.OK
