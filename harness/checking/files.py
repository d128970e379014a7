"""Find files, and write them so that a reader, a kill or a full disk never meets one half done."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

PARTIAL = ".partial"


def files_under(paths: Iterable[Path], ignored: Collection[str] = ()) -> Iterator[Path]:
    """Links are followed, each folder is read once, and one that cannot be read is an error."""
    visited = set()

    def walk(path: Path) -> Iterator[Path]:
        if not path.is_dir():
            yield path
        elif path.name not in ignored and (real := path.resolve()) not in visited:
            visited.add(real)
            for child in sorted(path.iterdir()):
                yield from walk(child)

    return (file for path in paths for file in walk(path))


def write_whole(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
