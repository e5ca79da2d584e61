"""Opening the file: waiting for its lock, and checking its format.

DuckDB allows one writer or many readers, so the file is open only for the length of a transaction.
"""

import contextlib
import os
import random
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from crossedge.errors import StorageError, database_option, option
from crossedge.runtime import log, thread_count
from crossedge.storage import rebuilding
from crossedge.storage.failures import explained, is_busy
from crossedge.storage.names import literal
from crossedge.storage.schema import REVISION, VERSION_TABLE
from crossedge.storage.session import Session

_SETTINGS: dict[str, Any] = {
    "storage_compatibility_version": "v1.0.0",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "checkpoint_threshold": "1B",  # with the next line: a commit goes straight into the file, and not through the log
    "auto_checkpoint_skip_wal_threshold": 0,
    "disabled_optimizers": "common_subexpressions",  # quadratic in the columns
}
_NAME = "_ce_file"
_turns: dict[Path, threading.RLock] = {}  # within a process DuckDB shares one open file, so threads take turns
_paused: list[threading.RLock] = []


def _pause() -> None:
    """Delay a fork until no database is open, since the child would inherit a lock that it never releases."""
    for turn in list(_turns.values()):
        turn.acquire()
        _paused.append(turn)


def _resume() -> None:
    held, _paused[:] = _paused[::-1], []
    for turn in held:
        turn.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)


class Store:
    def __init__(self, path: str | os.PathLike[str], timeout: float = 60) -> None:
        self.path, self.timeout = Path(path).expanduser().resolve(), timeout
        if "?" in str(self.path):
            raise StorageError(f"DuckDB can't use a path with a question mark, as {self.path} has; name another.")
        self.forget()

    def __reduce__(self) -> tuple[object, ...]:
        return Store, (self.path, self.timeout)

    def forget(self) -> None:
        """Free what is kept between sessions."""
        self._idle: dict[bool, duckdb.DuckDBPyConnection] = {}  # starting DuckDB takes longer than a query
        self._process = os.getpid()
        #: The last tree of a whole dataset, and of a filter or a pair. Each serves only while its record is unchanged.
        self.last_trees: dict[bool, object] = {}
        self._copy: tuple[int, tempfile.TemporaryDirectory[str], Store] | None = None  # see `_upgraded`

    def read(self, light: bool = False) -> contextlib.AbstractContextManager[Session]:
        """A `light` session has one thread until `Session.enable_threads` asks for more."""
        return self._session(False, False, light)

    def write(self, files: bool = False, light: bool = False) -> contextlib.AbstractContextManager[Session]:
        """A transaction that commits when the block ends well. Only with `files` can its SQL see other files."""
        return self._session(True, files, light)

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    @contextlib.contextmanager
    def _session(self, write: bool, files: bool, light: bool) -> Iterator[Session]:
        with _turns.setdefault(self.path, threading.RLock()), explained(self.path):
            if not self.exists():
                if not write:
                    fix = f"import a file first, or name one with {database_option()}"
                    raise StorageError(f"There is no database at {self.path}; {fix}.")
                self._create()
            with self._cursor(self.path, write, files) as cursor:
                session = Session(cursor.begin())
                if self._revision(session) == REVISION:
                    if not light:
                        session.enable_threads()
                    yield session
                    cursor.commit()
                    if write and _log_of(self.path).exists():
                        with contextlib.suppress(duckdb.Error):  # the change is already safe in the log
                            session.run(f"CHECKPOINT {_NAME}")
                    return
            with self._upgraded(write)._session(write, files, light) as session:
                yield session

    def _upgraded(self, write: bool) -> Store:
        """Migrate a file of an older format. One that can't be written is read through a private copy."""
        if write or self.is_writable():
            self._upgrade(self.path, False)
            return self
        stamp = self.path.stat().st_mtime_ns
        if not self._copy or self._copy[0] != stamp:
            folder = tempfile.TemporaryDirectory(prefix="crossedge-")
            self._copy = stamp, folder, Store(Path(folder.name, self.path.name))
            for part in filter(Path.exists, (self.path, _log_of(self.path))):
                shutil.copyfile(part, Path(folder.name, part.name))
        return self._copy[2]

    def _revision(self, session: Session) -> str | None:
        """The file's format, if this version can use it."""
        try:
            revision = session.value(f"SELECT version_num FROM {VERSION_TABLE}")
        except duckdb.CatalogException:
            if session.run("SHOW ALL TABLES").fetchall():
                fix = f"name a different file with {database_option()}"
                raise StorageError(f"{self.path} holds another program's data; {fix}.") from None
            return None
        if revision != REVISION:
            from crossedge import migrations

            if revision not in migrations.revisions():
                raise StorageError(f"{self.path} was written by a newer crossedge (format {revision}); upgrade it.")
        return str(revision)

    def _create(self) -> None:
        """Make the file under another name and link it into place, so that nobody ever sees half of one."""
        if not self.path.parent.is_dir():
            raise StorageError(f"There is no folder {self.path.parent} for the database; create it, or name another.")
        temporary = self.path.with_name(f"{self.path.name}.{os.getpid()}.new")
        try:
            self._upgrade(temporary, True)
            try:
                os.link(temporary, self.path)
            except OSError:  # another process was first, or an empty file is there, or the disk has no hard links
                if not self.exists():
                    temporary.replace(self.path)
        finally:
            _remove(temporary)

    def _upgrade(self, path: Path, files: bool) -> None:
        """Migrate a file in one transaction, which SQLAlchemy runs."""
        import sqlalchemy as sa
        from duckdb_sqlalchemy import ConnectionWrapper

        from crossedge import migrations

        with self._cursor(path, True, files) as cursor:
            self._revision(Session(cursor))
            engine = sa.create_engine("duckdb://", creator=lambda: ConnectionWrapper(cursor), poolclass=sa.NullPool)
            with engine.begin() as connection:
                migrations.upgrade(connection)

    @contextlib.contextmanager
    def _cursor(self, path: Path, write: bool, files: bool) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection to the file. Closing it rolls back what it has not committed."""
        with self._attached(path, write, files) as instance, instance.cursor() as cursor:
            try:
                yield cursor.execute(f"USE {_NAME}; SET enable_progress_bar = false")
            except BaseException:
                _break_off(cursor)
                raise

    @contextlib.contextmanager
    def _attached(self, path: Path, write: bool, files: bool) -> Iterator[duckdb.DuckDBPyConnection]:
        """A DuckDB instance that holds the file. After any failure it is closed, and not used again."""
        instance = self._instance(files)
        try:
            self._attach(instance, path, write)
            if not files:  # this leaves the attached file accessible, and no other
                instance.execute("SET enable_external_access = false")
            yield instance
            with contextlib.suppress(duckdb.Error):  # what was committed is safe, and `rewrite` closes the instance
                self._rest(instance.execute(f"DETACH {_NAME}"), files)
        finally:
            if self._idle.get(files) is not instance:
                _break_off(instance)
                instance.close()

    @contextlib.contextmanager
    def scratch(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection that sees other files, and not the database."""
        instance = self._instance(True)
        try:
            yield instance.execute(f"SET threads = {thread_count()}")
        except BaseException:
            _break_off(instance)
            instance.close()
            raise
        self._rest(instance, True)

    def _instance(self, files: bool) -> duckdb.DuckDBPyConnection:
        if self._process != os.getpid():  # a forked child must not share its parent's spill folder
            self.forget()
        if instance := self._idle.pop(files, None):
            return instance
        # DuckDB names its spill files alike in every instance, so each needs a folder of its own.
        beside = self.path.parent if os.access(self.path.parent, os.W_OK) else Path(tempfile.gettempdir())
        folder = beside / f"{self.path.name}.{uuid.uuid4().hex[:12]}.tmp"
        instance = duckdb.connect(config=_SETTINGS | {"temp_directory": str(folder)})
        # These two ways of compressing take much of a write's time, and save little on coordinates and lengths.
        return instance.execute("SET disabled_compression_methods = 'alprd,rle'; SET enable_progress_bar = false")

    def _rest(self, instance: duckdb.DuckDBPyConnection, files: bool) -> None:
        """Keep an instance for the next session, unless it has spilled: closing it then removes its folder."""
        # With no thread left, a fork is safe.
        ((folder,),) = instance.execute("SET threads = 1; SELECT current_setting('temp_directory')").fetchall()
        if os.path.exists(folder):
            instance.close()
        else:
            self._idle[files] = instance

    def _attach(self, instance: duckdb.DuckDBPyConnection, path: Path, write: bool) -> None:
        start, said = time.monotonic(), False
        while True:
            before = path.exists() and path.stat().st_ino
            try:
                instance.execute(f"ATTACH {literal(path)} AS {_NAME} (TYPE duckdb, READ_ONLY {not write})")
                if before in (False, path.stat().st_ino):
                    return
                instance.execute(f"DETACH {_NAME}")  # `compact` replaced the file meanwhile
            except duckdb.Error as error:
                if not is_busy(error, path, write):
                    raise
            waited = time.monotonic() - start
            if waited > self.timeout:
                cause = f"Another connection, in this program or another, has held {path} for {waited:.0f} s"
                raise StorageError(f"{cause}; close it, or wait longer with {option('timeout')}.")
            if waited > min(2, self.timeout / 2) and not said:
                log.warning("Waiting for %s, which another connection holds.", path)
                said = True
            time.sleep(random.uniform(0.005, 0.05))

    def rewrite(self) -> None:
        """Shrink the file, by copying its content to a new one that then takes its place."""
        temporary = self.path.with_name(f"{self.path.name}.compacting")
        with (
            _turns.setdefault(self.path, threading.RLock()),
            explained(self.path),
            self._attached(self.path, True, True) as instance,
        ):
            _remove(temporary)
            try:
                instance.execute(f"SET threads = {thread_count()}")
                instance.execute(f"CHECKPOINT {_NAME}; ATTACH {literal(temporary)} AS _ce_copy (TYPE duckdb)")
                shutil.copymode(self.path, temporary)
                rebuilding.copy_database(Session(instance), _NAME, "_ce_copy")
                instance.execute("CHECKPOINT _ce_copy; DETACH _ce_copy")
                # Both files stay locked until the old one is closed, since closing it removes the log of that name.
                with self._attached(temporary, False, True):
                    temporary.replace(self.path)
                    instance.close()
            finally:
                _remove(temporary)


def _break_off(connection: duckdb.DuckDBPyConnection) -> None:
    """End a statement that Ctrl-C left pending. It would run on, and hold the file even after a close."""
    with contextlib.suppress(duckdb.Error):
        connection.interrupt()
        connection.execute("SELECT 1")


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _remove(path: Path) -> None:
    for part in (path, _log_of(path)):
        part.unlink(missing_ok=True)
