"""A campaign folder's state, in SQLite. Each change is one transaction, so no kill leaves half of it."""

import fcntl
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, TextIO, TypeVar, get_args, get_origin

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets.target import UsageError

# Format 1 lacks the tables `kept` and `passed`, and some fields that have defaults.
FORMAT = 2
DATABASE = "campaign.sqlite"
LOCK = "campaign.lock"
Table = Literal["runs", "series", "unconfirmed", "buckets", "kept", "passed"]
Json = dict[str, Any]
# By table and key, a dataclass to store, or None to delete the row.
Changes = Mapping[tuple[Table, str], Any]
T = TypeVar("T")


def rebuilt(kind: type[T], data: Json) -> T:
    """Make a dataclass from its stored fields. Raises `TypeError` if one is missing or of another type."""
    assert is_dataclass(kind)
    for field in fields(kind):
        wanted: Any = get_origin(field.type) or field.type
        is_plain = field.name in data and wanted in (str, int, bool, float, list, dict)
        if is_plain and not isinstance(data[field.name], int | float if wanted is float else wanted):
            raise TypeError(f"{field.name} is no {wanted.__name__}")
    return kind(**data)


class Store:
    """Every table holds JSON documents by target and key. Only one process at a time may write."""

    def __init__(self, root: Path, writes: bool) -> None:
        self.path = root / DATABASE
        if not writes and not self.path.is_file():
            raise UsageError(f"{root} is no campaign folder: it has no {DATABASE}")
        if not self.path.exists() and (root / "findings").exists():
            raise UsageError(f"{root} has findings, but no {DATABASE}; restore that, or choose another --out")
        with ExitStack() as opened, self._reporting():
            if writes:
                _lock(opened.enter_context((root / LOCK).open("a")), root)
            self._database = opened.enter_context(
                closing(sqlite3.connect(self.path, check_same_thread=False))
            )
            self._require_format(writes)
            self.close = opened.pop_all().close

    def load(self, table: Table, read: Callable[[Any], T], target: str | None = None) -> dict[str, T]:
        """Read the rows, in the order in which they were first stored."""
        query = f"SELECT key, data FROM {table} WHERE ?1 IS NULL OR target = ?1 ORDER BY rowid"
        loaded = {}
        with self._reporting():
            for key, data in self._database.execute(query, [target]) if table in self._tables else ():
                try:
                    loaded[key] = read(json.loads(data))
                except (ValueError, TypeError, LookupError, AttributeError, CaseError) as error:
                    raise self.damage(f"the row {key!r} of {table} cannot be read ({error!r})") from None
        return loaded

    def get(self, table: Table, target: str, key: str) -> Any:
        query = f"SELECT data FROM {table} WHERE target = ? AND key = ?"
        with self._reporting():
            row = self._database.execute(query, [target, key]).fetchone()
        return json.loads(row[0]) if row else None

    def trim(self, table: Table, rows: int) -> None:
        """Drop the oldest rows, so that at most so many stay."""
        query = f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?"
        with self._reporting(), self._database:
            self._database.execute(query, [rows])

    def damage(self, cause: str) -> BrokenEnvironmentError:
        advice = "Nothing was changed. Restore that file, or use another folder"
        return BrokenEnvironmentError(f"{self.path} is damaged: {cause}. {advice}.")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Inside, all loads see one state, even if a campaign is running."""
        with self._reporting(), self._database:
            self._database.execute("BEGIN")
            yield

    def save(self, target: str, changes: Changes) -> None:
        with self._reporting(), self._database:
            for (table, key), value in changes.items():
                if value is None:
                    self._database.execute(f"DELETE FROM {table} WHERE target = ? AND key = ?", [target, key])
                    continue
                self._database.execute(
                    f"INSERT INTO {table} VALUES (?, ?, ?) ON CONFLICT (target, key) DO UPDATE SET data = ?3",
                    [target, key, _encoded(value)],
                )

    def upgrade(self) -> None:
        """Give a new folder, or one of an earlier format, all that this format has."""
        columns = "target TEXT, key TEXT, data TEXT, PRIMARY KEY (target, key)"
        tables = "".join(f"CREATE TABLE IF NOT EXISTS {table} ({columns});" for table in get_args(Table))
        with self._reporting():
            self._database.executescript(f"BEGIN; {tables} PRAGMA user_version = {FORMAT}; COMMIT")
        self._tables = get_args(Table)

    def _require_format(self, writes: bool) -> None:
        ((version,),) = self._database.execute("PRAGMA user_version")
        if version == 0 and (self.path.parent / "findings").is_dir():
            raise self.damage("it is empty, though the folder has findings")
        if version == 0 and not writes:
            raise UsageError(f"{self.path} holds no campaign")
        if not 0 <= version <= FORMAT:
            raise UsageError(
                f"{self.path} has format {version}, and this tilefuzz reads {FORMAT}; upgrade it"
            )
        self._tables = get_args(Table)[: (0, 4, 6)[version]]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise BrokenEnvironmentError(f"{self.path}: {error}") from None


def _encoded(value: object) -> str:
    return json.dumps(value, default=lambda part: {f.name: getattr(part, f.name) for f in fields(part)})


def _lock(file: TextIO, root: Path) -> None:
    """The kernel lets go of it however the process ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(
            f"another campaign is running in {root}; wait for it, or choose another --out"
        ) from None
