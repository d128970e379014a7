"""A campaign folder's state, in SQLite. Each change is one transaction, so no kill leaves half of it."""

import fcntl
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, TextIO, get_args

from tilefuzz.harness.campaign.failures import Json
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets.target import UsageError

FORMAT = 1
DATABASE = "campaign.sqlite"
LOCK = "campaign.lock"
Table = Literal["runs", "series", "unconfirmed", "buckets"]
# By table and key, a dataclass to store, or None to delete the row.
Changes = Mapping[tuple[Table, str], Any]


class Store:
    """Every table holds JSON documents by target and key. Only one process at a time may write."""

    def __init__(self, root: Path, writes: bool) -> None:
        self.path = root / DATABASE
        if not writes and not self.path.is_file():
            raise UsageError(f"{root} is no campaign folder: it has no {DATABASE}")
        with ExitStack() as opened, self._reporting():
            if writes:
                _lock(opened.enter_context((root / LOCK).open("a")), root)
            self._database = opened.enter_context(
                closing(sqlite3.connect(self.path, check_same_thread=False))
            )
            self._require_format(writes)
            self.close = opened.pop_all().close

    def load(self, table: Table, target: str | None = None) -> dict[str, Json]:
        """In the order in which the rows were first stored."""
        query = f"SELECT key, data FROM {table} WHERE ?1 IS NULL OR target = ?1 ORDER BY rowid"
        with self._reporting():
            return {key: json.loads(data) for key, data in self._database.execute(query, [target])}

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
                    [target, key, json.dumps(value, default=_fields)],
                )

    def _require_format(self, writes: bool) -> None:
        ((version,),) = self._database.execute("PRAGMA user_version")
        if version == 0 and writes:
            columns = "target TEXT, key TEXT, data TEXT, PRIMARY KEY (target, key)"
            tables = "".join(f"CREATE TABLE {table} ({columns});" for table in get_args(Table))
            self._database.executescript(f"BEGIN; {tables} PRAGMA user_version = {FORMAT}; COMMIT")
        elif version == 0:
            raise UsageError(f"{self.path} holds no campaign")
        elif version != FORMAT:
            raise UsageError(
                f"{self.path} has format {version}, and this tilefuzz reads {FORMAT}; upgrade it"
            )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise BrokenEnvironmentError(f"{self.path}: {error}") from None


def _fields(value: Any) -> Json:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _lock(file: TextIO, root: Path) -> None:
    """The kernel lets go of it however the process ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(
            f"another campaign is running in {root}; wait for it, or choose another --out"
        ) from None
