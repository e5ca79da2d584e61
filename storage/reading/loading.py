"""Whatever a user gives as data, as tables that SQL can read."""

import contextlib
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from crossedge.errors import InputError, StorageError, listed, out_of_memory, require
from crossedge.spelling import fold
from crossedge.storage.catalogue.conventions import Conventions
from crossedge.storage.catalogue.inputs import Incoming, Part, paths_of, stamps
from crossedge.storage.failures import DISK_FULL, first_line
from crossedge.storage.names import CATEGORIES, quoted
from crossedge.storage.reading import dates, frames, learning
from crossedge.storage.reading.column_types import Choice, Context
from crossedge.storage.reading.delimited import DelimitedFile
from crossedge.storage.reading.grid import Reader
from crossedge.storage.reading.json_lines import JsonFile
from crossedge.storage.reading.lists import spread_lists
from crossedge.storage.reading.options import Reading
from crossedge.storage.reading.source import Source, path_literal
from crossedge.storage.reading.staging import stage
from crossedge.storage.session import Session
from crossedge.storage.store import Store

_BAD_ARCHIVE = EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
PARQUET = (".parquet", ".pq")
JSON = (".jsonl", ".ndjson", ".json")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LIBSVM = (".libsvm", ".svm", ".svmlight")


@contextlib.contextmanager
def loading(
    store: Store,
    data: frames.Importable,
    given: Mapping[str, object],
    earlier: Conventions | None = None,
    texts: Collection[str] = (),
) -> Iterator[tuple[Session, Incoming]]:
    """Read files, an array or a frame, and then open the write transaction in which they are to be stored.

    Rows that join a dataset are read by its `earlier` conventions, and the columns in `texts` stay text.
    """
    options, paths = Reading.of(given), paths_of(data)
    with contextlib.ExitStack() as staged:
        if paths is None:
            table = frames.to_arrow(data)
            tables, incoming = [table], Incoming([Part(_name(0))], frames.declared_exclusions(table.schema))
        else:
            folder = staged.enter_context(tempfile.TemporaryDirectory(prefix="crossedge-", ignore_cleanup_errors=True))
            with store.scratch() as connection:
                files = _Files(paths, options, Path(folder), connection, earlier or Conventions())
                tables, incoming = files.read(texts)
        with store.write(files=not tables, light=bool(tables)) as session, contextlib.ExitStack() as stack:
            for number, table in enumerate(tables):
                session.enable_threads(table.num_rows * table.num_columns)
                stack.enter_context(session.holding(table, _name(number)))
            try:
                yield session, incoming
            except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
                if tables:
                    raise
                raise _unreadable(listed(list(map(str, paths or []))), error) from error  # Parquet is read only now


def _name(number: int) -> str:
    return f"_ce_part_{number}"


class _Files:
    def __init__(
        self,
        paths: list[Path],
        options: Reading,
        folder: Path,
        connection: duckdb.DuckDBPyConnection,
        earlier: Conventions,
    ) -> None:
        self.options, self.folder, self.connection, self.earlier = options, folder, connection, earlier
        self.sources = []
        for path in paths:
            require(not path.is_dir(), f"{path} is a folder; name the files in it, as in {path}/*.")
            require(str(path) == "-" or path.exists(), f"There is no file {path}; check the path.")
            with _explained(str(path)):
                self.sources.append(Source(path, folder, earlier.encoding))
        typed = {next((kind for kind in (PARQUET, (".npy",)) if one.ending in kind), None) for one in self.sources}
        require(len(typed) == 1, "The files are of different formats; import one kind, and `append` the others.")

    def read(self, texts: Collection[str]) -> tuple[list[pa.Table], Incoming]:
        """The tables that SQL is to know by `_name`, and what they hold."""
        sources, relations = self.sources, list(map(_name, range(len(self.sources))))
        with _explained(", ".join(source.name for source in sources[:8])):
            if sources[0].ending in PARQUET:
                from pyarrow.parquet import read_schema

                parts = self._parts(self._parquet())
                return [], Incoming(parts, frames.declared_exclusions(read_schema(sources[0].path)))
            if sources[0].ending == ".npy":
                tables = [frames.to_arrow(np.load(source.path, allow_pickle=False)) for source in sources]
                self._same_names([table.column_names for table in tables], ())
                return tables, Incoming(self._parts(relations))
            readers = [self._reader(source) for source in sources]
            known = [*self.earlier.units, *texts]
            learning.give_one_width(readers, known)
            for reader, names in zip(readers, self._same_names([one.names for one in readers], known), strict=True):
                reader.names = names
            first = readers[0]
            separator = first.understood.get("separator")
            context = Context(self.options, self.earlier, {*texts, *first.categories}, separator)
            tables, choice = stage(readers, context, self.folder)
        understood = first.understood | {"decimal": choice.decimal or "."}
        conventions, spellings = _conventions(choice, understood.get("encoding"))
        if units := {name: unit for name, unit in conventions.units.items() if unit}:
            understood["units"] = units
        outline = [first.names, first.outline(), sorted(set(choice.votes))]
        default_exclusions = dict.fromkeys(dates.serial_columns(tables[0]), "spreadsheet dates")
        default_exclusions |= dict.fromkeys(first.categories, CATEGORIES)
        return tables, Incoming(self._parts(relations), default_exclusions, conventions, spellings, understood, outline)

    def _reader(self, source: Source) -> Reader:
        if source.ending in SPREADSHEETS:
            from crossedge.storage.reading.sheets import Spreadsheet

            return Spreadsheet(source, self.options)
        if source.ending in JSON:
            return JsonFile(source, self.options, self.connection)
        ending = source.ending if source.ending in (".arff", *LIBSVM) else learning.sniff(source.path)
        kind = learning.ArffFile if ending == ".arff" else learning.LibsvmFile if ending else DelimitedFile
        return kind(source, self.options)

    def _parquet(self) -> list[str]:
        """DuckDB reads Parquet as it is stored. NaN becomes NULL, as in `frames.without_nan`."""
        scans = (f"read_parquet({path_literal(one.path)}, hive_partitioning = false)" for one in self.sources)
        queries = [spread_lists(self.connection, scan) for scan in scans]
        relations = []
        for (query, _), names in zip(queries, self._same_names([names for _, names in queries], ()), strict=True):
            types = Session(self.connection).types(f"({query})")
            # With thousands of columns, REPLACE or isnan would take minutes to plan.
            reals = {own for own, kind in types.items() if kind in ("FLOAT", "DOUBLE")}
            values = [f"nullif({quoted(own)}, 'NaN')" if own in reals else quoted(own) for own in types]
            selected = ", ".join(f"{value} AS {quoted(name)}" for value, name in zip(values, names, strict=True))
            relations.append(f"(SELECT {selected} FROM ({query}))")
        return relations

    def _same_names(self, layouts: Sequence[list[str]], known: Collection[str]) -> list[list[str]]:
        """Each file's column names, spelled as they are `known`, or else as in the first file."""
        first = {fold(name): name for name in layouts[0]}
        for names, source in zip(layouts, self.sources, strict=True):
            odd = set(map(fold, names)) ^ first.keys()
            cause = f"{source.name} and {self.sources[0].name} differ in the columns {listed(sorted(odd))}"
            require(not odd, f"{cause}; give files with the same columns.")
        spelling = first | {fold(name): name for name in known}
        return [[spelling[fold(name)] for name in names] for names in layouts]

    def _parts(self, relations: list[str]) -> list[Part]:
        parts = []
        for relation, source in zip(relations, self.sources, strict=True):
            # A file that changed while it was read has no digest, so the next question reads it again.
            is_unchanged = not source.origin or source.stamps in (None, stamps(source.origin))
            digest = source.digest.result() if is_unchanged else None
            parts.append(Part(relation, source.name, source.origin, digest, source.stamps, self.options.sheet))
        return parts


def _conventions(choice: Choice, encoding: str | None) -> tuple[Conventions, dict[str, set[str] | None]]:
    """What later rows need to know of these, and how each numeric column's fractions were spelled."""
    marks = {name: plan.mark for name, plan in choice.plans.items() if plan.mark}
    found = Conventions(
        choice.decimal,
        choice.date_order,
        None if not encoding or encoding.lower().startswith("utf") else encoding,
        units={name: choice.plans[name].unit for name in marks},
        empty=[name for name, profile in choice.profiles.items() if not profile.counts["cells"]],
        hints={
            name: traits
            for name in ([] if choice.decimal else marks)
            if (traits := [trait for trait in ("either .", "tens") if choice.profiles[name].counts[trait]])
        },
    )
    return found, {name: choice.spellings(name, mark) for name, mark in marks.items()}


def _unreadable(name: str, error: Exception) -> InputError:
    return InputError(f"{name} can't be read: {first_line(error)}; check the file and its ending.")


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{name} is nested too deeply; give one flat record for each row.") from None
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except (duckdb.OutOfMemoryException, MemoryError) as error:
        raise out_of_memory() from error
    except (duckdb.Error, pa.ArrowException, OSError, ValueError, LookupError, *_BAD_ARCHIVE) as error:
        if getattr(error, "errno", None) in DISK_FULL:
            cause = f"The disk of {tempfile.gettempdir()} is full"
            raise StorageError(f"{cause}; free some space, or set TMPDIR to another folder.") from error
        raise _unreadable(name, error) from error
