"""Run a sample of the makers' own tests, unedited, under `tilefuzz run`, and class the failures.

A seed splits the tests into a half for debugging and a half for reporting. Tests are drawn from one half
until enough have launched a kernel. Given the same file of results, a run goes on where the last one stopped.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.running import TILEFUZZ
from benchmarks.suites.results import Result, has_failed, is_counted, print_summary, read_lines, read_results
from benchmarks.suites.sampling import HALVES, sampling_order
from tilefuzz.harness.running.state import LOG, STARTED
from tilefuzz.targets.outside.process import ONE_THREAD

# For each compiler, the folders of its tests.
SUITES = {
    "triton": ("python/test/unit/language", "python/test/gluon"),
    "tilelang": ("testing/python/language", "testing/python/kernel", "testing/python/issue"),
}


def suite_of(checkout: Path) -> str:
    for name, folders in SUITES.items():
        if (checkout / folders[0]).is_dir():
            return name
    sys.exit(f"{checkout} is no checkout of Triton or TileLang")


def run_pytest(args: argparse.Namespace, tests: list[str] | None, count: int, out: Path) -> str:
    """Have the plugin write to `out` the ids of all tests, or the results of these. Give pytest's output."""
    checkout, suite = args.checkout.resolve(), suite_of(args.checkout)
    paths = SUITES[suite] if tests is None else sorted({test.partition("::")[0] for test in tests})
    plan = {
        "module": suite,
        "tests": tests,
        "count": count,
        "seconds": args.seconds,
        "out": str(out.resolve()),
    }
    plan |= {"dump": args.dump and str(args.dump.resolve()), "log": LOG, "started": STARTED}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.json").write_text(json.dumps(plan))
        command = [
            *TILEFUZZ,
            "run",
            "--python",
            os.path.abspath(args.python),
            "--arch",
            args.arch,
            "-m",
            "pytest",
        ]
        command += ["-p", "suite_plugin", "-p", "no:cacheprovider", "-q", "--tb=no", f"--rootdir={checkout}"]
        command += ["--continue-on-collection-errors", *(str(checkout / path) for path in paths)]
        if suite == "triton":
            # Its two folders have files of the same names, which import each other and are pickled by name.
            roots = shlex.join(map(str, (checkout, checkout / SUITES[suite][0])))
            command += ["--import-mode=importlib", "-o", f"pythonpath={roots}"]
        variables = ONE_THREAD | {
            "TILEFUZZ_SUITE_PLAN": f"{folder}/plan.json",
            "PYTHONPATH": str(Path(__file__).resolve().with_name("runner")),
            # Some tests take their parameters from sets.
            "PYTHONHASHSEED": "0",
        }
        done = subprocess.run(
            command, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    return done.stdout.decode(errors="replace")


def collect(args: argparse.Namespace) -> tuple[list[str], str]:
    """Give the ids of all the suite's tests, and the compiler's version."""
    with tempfile.TemporaryDirectory() as folder:
        output = run_pytest(args, None, 0, Path(folder, "tests"))
        lines = read_lines(Path(folder, "tests"))
    if not lines or "tests" not in lines[-1]:
        sys.exit(output)
    for line in lines[:-1]:
        print(f"{line['uncollected']} cannot be imported: {line['message']}")
    return lines[-1]["tests"], lines[-1]["version"]


def append(path: Path, line: Result) -> None:
    with path.open("a") as file:
        file.write(json.dumps(line) + "\n")


def run_tests(args: argparse.Namespace, tests: list[str], count: int) -> None:
    """Run tests in order until `count` have launched a kernel. A test that ends pytest has failed."""
    while tests and count > 0:
        earlier = len(read_lines(args.results))
        output = run_pytest(args, tests, count, args.results)
        if not (lines := read_lines(args.results)[earlier:]):
            sys.exit(output)
        if test := lines[-1].get("starting"):
            cause = "TimeLimitError" if "Timeout (" in output else "pytest died"
            # It is not known to have launched nothing, so it counts.
            death = {
                "outcome": "failed",
                "message": f"{cause}\n{output[-1000:]}",
                "launches": 1,
                "verdicts": [],
            }
            lines.append({"test": test, **death})
            append(args.results, lines[-1])
        finished = {line["test"]: line for line in lines if "test" in line}
        count -= sum(map(is_counted, finished.values()))
        tests = [test for test in tests if test not in finished]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of Triton or TileLang")
    parser.add_argument("--python", default=sys.executable, help="with that compiler, torch and pytest")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--half", choices=HALVES, default="debug")
    parser.add_argument("--by-function", action="store_true", help="draw from each test function in turn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="how many tests are to launch a kernel")
    parser.add_argument("--seconds", type=float, default=120, help="the time limit of one test")
    parser.add_argument(
        "--results", type=Path, required=True, help="a file, with a line of JSON for each test"
    )
    parser.add_argument("--failed", action="store_true", help="run only the file's failures again")
    parser.add_argument(
        "--match", default="", metavar="REGEX", help="run only the half's tests with such ids"
    )
    parser.add_argument(
        "--dump", type=Path, metavar="DIR", help="save each launch, for benchmarks.suites.repeat"
    )
    parser.add_argument(
        "--summary", action="store_true", help="run nothing, and class the file's failures again"
    )
    args = parser.parse_args()
    settings = {"suite": suite_of(args.checkout), "arch": args.arch, "half": args.half, "seed": args.seed}
    if not (lines := read_lines(args.results)):
        tests, version = collect(args)
        order = sampling_order(tests, args.half, args.seed, by_function=args.by_function)
        lines = [{"settings": settings, "version": version, "order": order}]
        args.results.parent.mkdir(parents=True, exist_ok=True)
        append(args.results, lines[0])
    if lines[0]["settings"] != settings:
        sys.exit(f"{args.results} holds the results for {lines[0]['settings']}")
    results = read_results(args.results)
    order = [test for test in lines[0]["order"] if re.search(args.match, test)]
    if args.failed:
        run_tests(args, [test for test in order if test in results and has_failed(results[test])], len(order))
    elif not args.summary:
        done = sum(is_counted(results[test]) for test in order if test in results)
        run_tests(args, [test for test in order if test not in results], args.count - done)
    title = f"{settings['suite']} {lines[0]['version']}, {args.arch}, {args.half} half"
    print_summary(title, read_results(args.results).values())


if __name__ == "__main__":
    main()
