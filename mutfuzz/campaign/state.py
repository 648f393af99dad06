"""A campaign's state, in SQLite. Whenever the process dies, the last transaction stands."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from mutfuzz.campaign.outlook import Outlook
from mutfuzz.model.change import ChangedFunction, Rewrites
from mutfuzz.model.reach import OF_A_PART, Reach, reach_of
from mutfuzz.support.errors import MutfuzzError, brief
from mutfuzz.support.files import ignore_in_git

VERSION = 2
FILE = "state.sqlite"
_MOST_KEYS = 20_000_000  # about 300 MB; past that, some old tests may count again
_MOST_MESSAGES = 2000
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # the last is a missing table, for one
_SCHEMA = """
BEGIN;
CREATE TABLE documents (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE seen (key INTEGER PRIMARY KEY);
CREATE TABLE features (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE pending (
    id INTEGER PRIMARY KEY AUTOINCREMENT, origin TEXT NOT NULL, attempts INTEGER NOT NULL, crash BLOB NOT NULL
);
CREATE TABLE patterns (json TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE findings (id TEXT PRIMARY KEY, is_new INTEGER NOT NULL, seconds REAL NOT NULL, hits INTEGER NOT NULL);
CREATE TABLE unsupported (key TEXT PRIMARY KEY, route TEXT NOT NULL, message TEXT NOT NULL, count INTEGER NOT NULL);
CREATE TABLE timeline (
    seconds REAL NOT NULL, tests INTEGER NOT NULL, findings INTEGER NOT NULL, coverage INTEGER NOT NULL
);
PRAGMA user_version = 1;
COMMIT;
"""
# Each brings the version before it up to date.
_MIGRATIONS = {
    1: _SCHEMA,
    2: """
BEGIN;
CREATE TABLE lessons (pattern TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = 2;
COMMIT;
""",
}


class Headline(BaseModel):
    id: str
    severity: str
    component: str
    title: str


class Status(BaseModel):
    """A campaign's figures: totals since it began."""

    tests: int = 0
    cpu_seconds: float = 0.0
    verdicts: dict[str, int] = {}
    routes: dict[str, int] = {}  # tests by their way into the compiler
    devices: dict[str, int] = {}  # tests by where their kernels were to run
    passes_fired: dict[str, int] = {}  # for each pass and schedule rule, the tests in which it changed the module
    not_run: dict[str, int] = {}  # those that compiled and could not be run, by the reason
    findings: int = 0  # that this campaign added to the corpus
    known_findings: int = 0  # that were in the corpus already, and that it met again
    severities: dict[str, int] = {}  # of the findings that it added or reopened
    worst: list[Headline] = []  # the first few of those
    seconds: float = 0.0
    last_finding_at: float | None = None  # on the clock of `seconds`
    coverage: int = 0  # lines of the compiler's importers, legalizers and schedule rules
    pending: int = 0  # failures that wait to be minimized
    unconfirmed: int = 0  # failures that did not repeat, or were too close to the noise
    masked: int = 0  # tests from which a known defect was taken out beforehand
    masks_checked: int = 0  # those in which it was left, to see whether it would have shown
    masks_confirmed: int = 0  # and did
    packed: int = 0  # tests that shared a module with others
    interpreted: int = 0  # tests that needed no machine code
    workers: int = 0
    worker_restarts: int = 0
    compiler_restarts: int = 0
    internal_errors: int = 0
    cpu_seconds_by_activity: dict[str, float] = {}
    seed: int = 0
    plans: int = 0
    running: bool = False
    environment: dict[str, str] = {}
    started: str | None = None  # in UTC and ISO 8601, as are the next two; earlier releases stored none of them
    resumed: str | None = None  # the start of its last run
    updated: str | None = None
    # These two follow from other tables, and are not stored with the rest.
    reach: dict[str, Reach] = {}
    outlook: Outlook = Outlook()
    # Of the last run alone, if it had `--base` or a pass of the user's:
    base: str | None = None
    changed: list[ChangedFunction] | None = None
    rewrites: list[Rewrites] = []

    @property
    def tests_per_second(self) -> float:
        return self.tests / self.seconds if self.seconds else 0.0


def is_running(workdir: Path) -> bool:
    try:
        with FileLock(workdir / "lock", timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # read-only
        return False


class State:
    """The campaign's own handle takes the work directory's lock; a reader's does not."""

    def __init__(self, workdir: Path, *, write: bool) -> None:
        self.workdir, self.path = workdir, workdir / FILE
        self._lock = FileLock(workdir / "lock", timeout=1) if write else None
        if not write and not self.path.exists():
            raise MutfuzzError(f"{workdir}: no campaign here; `mutfuzz fuzz` starts one")
        with contextlib.ExitStack() as undo, self._clear_errors():
            if self._lock:
                workdir.mkdir(parents=True, exist_ok=True)
                undo.enter_context(self._lock)
                ignore_in_git(workdir, f"/{FILE}*", "/lock")  # failures wait there with their real values
            self._db = undo.enter_context(contextlib.closing(sqlite3.connect(self.path, timeout=30)))
            if write:
                self._bring_up_to_date()
            elif not self._version():
                raise MutfuzzError(f"{workdir}: the campaign has not begun yet")
            self._held = undo.pop_all()

    def close(self) -> None:
        self._held.close()

    def _version(self) -> int:
        ((version,),) = self._rows("PRAGMA user_version")
        if version > VERSION:
            raise MutfuzzError(f"{self.path}: format version {version} needs a newer mutfuzz")
        return int(version)

    def _bring_up_to_date(self) -> None:
        """A rollback journal, since WAL needs shared memory, which NFS lacks.

        Earlier releases used WAL. Under an exclusive lock SQLite can read it, and leave it, without shared memory.
        """
        self._db.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA cache_size=-256")  # kB; the system caches too
        self._version()
        if (verdict := self._rows("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise self._damaged(verdict.splitlines()[-1])
        self._db.executescript("PRAGMA journal_mode=TRUNCATE; PRAGMA synchronous=NORMAL; PRAGMA locking_mode=NORMAL")
        for step in range(self._version() + 1, VERSION + 1):  # this read gives the lock up
            self._db.executescript(_MIGRATIONS[step])

    def _damaged(self, cause: str) -> MutfuzzError:
        return MutfuzzError(
            f"{self.path}: the file is damaged ({cause}). Move it away to start afresh; the corpus is not affected"
        )

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise MutfuzzError(f"{self.workdir}: another campaign is running here; pass another --workdir") from None
        except (OSError, sqlite3.DatabaseError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF  # without its extension
            if isinstance(error, sqlite3.DatabaseError) and code in _DAMAGE:
                raise self._damaged(str(error)[:200]) from None
            cause = getattr(error, "strerror", None) or str(error).replace(
                "disk I/O error", "I/O error; is the disk full?"
            )
            action = "write" if self._lock else "read"
            raise MutfuzzError(f"{self.path}: cannot {action}: {cause}. What was stored so far is intact") from None

    @contextlib.contextmanager
    def parsing(self) -> Iterator[None]:
        """Around code that makes objects of what was stored. SQLite does not notice damage inside a value."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._damaged(brief(error)) from error

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """The changes wait for the end of the next `transaction`. An error takes back all that are waiting."""
        with self._clear_errors():
            try:
                yield
            except BaseException:
                self._db.rollback()
                raise

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self.changing():
            yield
        self.commit()

    def commit(self) -> None:
        with self.changing():
            self._db.commit()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._clear_errors():
            return self._db.execute(query, values).fetchall()

    def _documents(self, query: str, *values: object) -> dict[Any, Any]:
        """For a query of a key and its JSON."""
        with self.parsing():
            return {key: json.loads(text) for key, text in self._rows(query, *values)}

    def get(self, name: str) -> Any:
        return self._documents("SELECT name, json FROM documents WHERE name = ?", name).get(name)

    def put(self, name: str, document: Any) -> None:
        self._db.execute("REPLACE INTO documents VALUES (?, ?)", (name, json.dumps(document)))

    def status(self) -> Status:
        with self.parsing():
            stored = self.get("status") or {}
            return Status.model_validate({**stored, "reach": self.reach(), "outlook": self.outlook()})

    def put_status(self, status: Status) -> None:
        self.put("status", status.model_dump(exclude={"reach", "outlook"}))

    def reach(self) -> dict[str, Reach]:
        query = "SELECT name FROM features WHERE name GLOB ?"
        reached = {name for start in OF_A_PART for (name,) in self._rows(query, f"{start}*")}
        return reach_of(self.get("parts") or {}, reached)

    def outlook(self) -> Outlook:
        return Outlook.of([hits for (hits,) in self._rows("SELECT hits FROM findings WHERE is_new")])

    def drop_caches(self) -> None:
        """Forget what held only for other versions of the compiler or PyTorch."""
        for table in ("seen", "features", "patterns", "lessons", "unsupported"):
            self._db.execute(f"DELETE FROM {table}")
        self._db.execute("DELETE FROM documents WHERE name IN ('search', 'parts')")

    def is_new_test(self, key: int, tests: int) -> bool:
        is_new = bool(self._db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount)
        if is_new and tests >= _MOST_KEYS:
            self._db.execute("DELETE FROM seen WHERE key = (SELECT min(key) FROM seen WHERE key > ?)", (key,))
        return is_new

    def new_features(self, names: Iterable[str]) -> list[str]:
        return [
            n for n in sorted(names) if self._db.execute("INSERT OR IGNORE INTO features VALUES (?)", (n,)).rowcount
        ]

    def features(self) -> list[str]:
        return [row[0] for row in self._rows("SELECT name FROM features")]

    def add_pending(self, origin: dict[str, Any], crash: bytes) -> None:
        text = json.dumps({**origin, "crc32": zlib.crc32(crash)})
        self._db.execute("INSERT INTO pending VALUES (NULL, ?, 0, ?)", (text, crash))

    def pending(self) -> dict[int, Any]:
        """Where each failure came from, oldest first."""
        return self._documents("SELECT id, origin FROM pending ORDER BY id")

    def crash(self, pending: int) -> bytes:
        """Earlier releases stored no checksum."""
        with self.parsing():
            ((origin, crash),) = self._rows("SELECT origin, CAST(crash AS BLOB) FROM pending WHERE id = ?", pending)
            if json.loads(origin).get("crc32") not in (None, zlib.crc32(crash)):
                raise self._damaged("a model that waits to be minimized is not as it was stored")
            return bytes(crash)

    def count_attempt(self, pending: int) -> int:
        self._db.execute("UPDATE pending SET attempts = attempts + 1 WHERE id = ?", (pending,))
        return int(self._db.execute("SELECT attempts FROM pending WHERE id = ?", (pending,)).fetchone()[0])

    def drop_pending(self, pending: int) -> None:
        self._db.execute("DELETE FROM pending WHERE id = ?", (pending,))

    def add_pattern(self, text: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO patterns VALUES (?)", (text,))

    def patterns(self) -> list[str]:
        return [row[0] for row in self._rows("SELECT json FROM patterns")]

    def put_lesson(self, pattern: str, examples: Any) -> None:
        self._db.execute("REPLACE INTO lessons VALUES (?, ?)", (pattern, json.dumps(examples)))

    def lessons(self) -> dict[str, Any]:
        return self._documents("SELECT pattern, json FROM lessons")

    def meet(self, finding: str, is_new: bool, seconds: float) -> bool:
        """Count a sighting. True if it is this campaign's first of that finding."""
        if self._db.execute("UPDATE findings SET hits = hits + 1 WHERE id = ?", (finding,)).rowcount:
            return False
        self._db.execute("INSERT INTO findings VALUES (?, ?, ?, 1)", (finding, is_new, seconds))
        return True

    def found(self) -> dict[str, float]:
        """When each new finding was stored."""
        return dict(self._rows("SELECT id, seconds FROM findings WHERE is_new ORDER BY seconds"))

    def tally_unsupported(self, key: str, route: str, message: str) -> None:
        if not self._db.execute("UPDATE unsupported SET count = count + 1 WHERE key = ?", (key,)).rowcount:
            insert = "INSERT INTO unsupported SELECT ?, ?, ?, 1 WHERE (SELECT count(*) FROM unsupported) < ?"
            self._db.execute(insert, (key, route, message, _MOST_MESSAGES))

    def unsupported(self) -> list[tuple[str, str, int]]:
        return self._rows("SELECT route, message, count FROM unsupported ORDER BY count DESC")

    def mark(self, status: Status) -> None:
        row = (status.seconds, status.tests, status.findings, status.coverage)
        self._db.execute("INSERT INTO timeline VALUES (?, ?, ?, ?)", row)

    def timeline(self) -> list[tuple[float, int, int, int]]:
        return self._rows("SELECT * FROM timeline ORDER BY seconds")
