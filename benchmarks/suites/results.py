"""Read what the tests did, and class each failure."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.running import print_table

Result = dict[str, Any]
REASONS = tomllib.loads(Path(__file__).with_name("reasons.toml").read_text(encoding="utf-8"))["reason"]
CLASSES = ("unsupported", "real GPU", "upstream", "time limit", "ours")


def read_lines(path: Path) -> list[Result]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def read_results(path: Path) -> dict[str, Result]:
    """Give each test's latest result."""
    return {line["test"]: line for line in read_lines(path) if "test" in line}


def is_counted(result: Result) -> bool:
    return result["launches"] > 0 and result["outcome"] != "skipped"


def has_failed(result: Result) -> bool:
    """A test that expects an error may be content with the emulator's refusal, which is no pass."""
    declined = {"unsupported", "harness-error"} & set(result["verdicts"])
    return result["outcome"] == "failed" or (result["outcome"] == "passed" and bool(declined))


def classify(result: Result) -> tuple[str, str]:
    """Give a failure's class and reason. What no row of the table explains is ours."""
    for reason in REASONS:
        if re.search(reason.get("test", ""), result["test"]) and re.search(
            reason["message"], result["message"]
        ):
            return reason["class"], reason["why"]
    headline = re.sub(r"^\S*KernelError: (\S+) in \w+", r"\1", result["message"].partition("\n")[0])
    return "unsupported" if "unsupported" in result["verdicts"] else "ours", headline[:160]


def print_summary(title: str, results: Iterable[Result]) -> None:
    results = list(results)
    counted = [result for result in results if is_counted(result)]
    classes = Counter(classify(result)[0] for result in counted if has_failed(result))
    passed = len(counted) - classes.total()
    functions = len({result["test"].partition("[")[0] for result in counted})
    share = f"{passed} ({passed / max(1, len(counted)):.1%})"
    print_table(
        ["Suite", "Tests run", "Launch a kernel", "Functions", "Pass", *CLASSES],
        [[title, len(results), len(counted), functions, share, *(classes[name] for name in CLASSES)]],
    )
    groups: dict[tuple[bool, str, str], list[str]] = {}
    for result in filter(has_failed, results):
        groups.setdefault((not is_counted(result), *classify(result)), []).append(result["test"])
    print_table(
        ["Failed", "Class", "Reason", "Tests", "For example"],
        (
            ["before any launch" if early else "counted", kind, why, len(tests), tests[0].rpartition("/")[2]]
            for (early, kind, why), tests in sorted(groups.items())
        ),
    )
