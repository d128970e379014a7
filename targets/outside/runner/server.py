"""Import a compiler once, and serve requests from a forked worker, which is cheap to replace when it dies.

A runner module has a dict `HANDLERS` of functions by name. It may have a function `warm_up`, whose work all
workers then inherit, and a list `FOLDERS` of those that the compiler reads outside its own package.
"""

import importlib
import json
import os
import resource
import signal
import site
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from .channel import ChildDiedError, fork, post, set_deadline, state, wait

Handlers = Mapping[str, Callable[..., None]]
IMPORT_SECONDS = 120
_ROOT = __name__.partition(".")[0]


def main(config: dict[str, Any]) -> None:
    state.replies, state.step_seconds = config["replies"], config["step_seconds"]
    fork(lambda: _exit_with_parent(config))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    set_deadline(IMPORT_SECONDS)
    try:
        compiler = importlib.import_module(config["module"])
        post(version=str(compiler.__version__), commit=_commit(compiler))
        runner = _load(Path(config["runner"]).resolve())
        getattr(runner, "warm_up", lambda: None)()
    except Exception as error:
        post(broken=f"{type(error).__name__}: {error}")
        return
    set_deadline(0)
    # Compilers install handlers that take seconds to print a backtrace, or that deadlock.
    for number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    post(ready=True, files=_files(compiler, runner), cpu=_cpu_seconds())
    while True:
        code = wait(fork(partial(_work, config["requests"], runner.HANDLERS, _cpu_seconds())))
        post(died=code, cpu=_cpu_seconds())


def _load(runner: Path) -> ModuleType:
    """Import a runner. One of another package is loaded as if it lay here, so it imports `.channel`."""
    targets = Path(sys.modules[_ROOT].__path__[0])
    if runner.is_relative_to(targets):
        return importlib.import_module(".".join([_ROOT, *runner.relative_to(targets).with_suffix("").parts]))
    sys.modules[str(__package__)].__path__.append(str(runner.parent))
    return importlib.import_module(f"{__package__}.{runner.stem}")


def _exit_with_parent(config: dict[str, Any]) -> None:
    """Kill the runner's processes once tilefuzz ends.

    Only tilefuzz holds the other end of the lifeline, so it closes however tilefuzz ends.
    """
    os.close(config["replies"])
    os.close(config["requests"])
    os.read(config["lifeline"], 1)
    os.killpg(0, signal.SIGKILL)


def _commit(compiler: ModuleType) -> str:
    """Give the commit of the checkout that tracks the compiler's files, not of one that only holds them."""
    file = Path(str(compiler.__file__)).resolve()
    git = ["git", "-C", str(file.parent)]
    try:
        subprocess.run([*git, "ls-files", "--error-unmatch", file.name], check=True, capture_output=True)
        return subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def _files(compiler: ModuleType, runner: ModuleType) -> list[str]:
    """Give the compiler's package, and all else that it has loaded from a checkout or a build folder."""
    maps = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
    loaded = {fields[5] for fields in maps if len(fields) == 6 and ".so" in Path(fields[5]).suffixes}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and not name.startswith(("__main__", "__mp_main__", _ROOT)):
            loaded.add(vars(module).get("__file__") or "")
    installed = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", os.path.join(sys.base_prefix, "lib")]
    installed += [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()]
    prefixes = tuple(os.path.realpath(folder) + os.sep for folder in installed)
    built = [
        file for file in loaded if os.path.isabs(file) and not os.path.realpath(file).startswith(prefixes)
    ]
    return [*getattr(compiler, "__path__", [compiler.__file__]), *getattr(runner, "FOLDERS", ()), *built]


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _work(requests: int, handlers: Handlers, spent: float) -> None:
    with open(requests, "rb", closefd=False) as lines:
        for request in map(json.loads, lines):
            post(began=True)
            state.overhead_seconds = 0.0
            set_deadline(state.step_seconds)
            ending = _handle(handlers, request)
            set_deadline(0)
            post(**ending, cpu=spent + _cpu_seconds(), overhead=state.overhead_seconds)


def _handle(handlers: Handlers, request: dict[str, Any]) -> dict[str, Any]:
    try:
        handlers[request["handler"]](**request["arguments"])
    except ChildDiedError as error:
        return {"died": error.args[0]}
    except Exception:
        post(error=traceback.format_exc())
    return {"done": True}
