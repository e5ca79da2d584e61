"""Whatever a user gives as data, as one SQL query."""

import contextlib
import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from crossedge.errors import NO_MEMORY, InputError, LimitError, find_name, listed, require
from crossedge.storage import celltypes, frames
from crossedge.storage.datasets import kind_of
from crossedge.storage.failures import first_line
from crossedge.storage.names import check_width, column_names, literal, quoted
from crossedge.storage.session import Session
from crossedge.storage.store import Store
from crossedge.storage.text import Reading, TextFile, path_literal

T = TypeVar("T")

PARQUET, JSON = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")


def paths_of(data: Any) -> list[Path] | None:
    """The files that `data` names, if it is a path or a list of them."""
    given = data if isinstance(data, list | tuple) and data else [data]
    return (
        [Path(one).expanduser() for one in given] if all(isinstance(one, str | os.PathLike) for one in given) else None
    )


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def load(
    store: Store, data: Any, given: dict[str, Any], texts: Collection[str], use: Callable[[Session, str], T]
) -> tuple[T, dict[str, Any]]:
    """Call `use` with a write transaction and a query for the data; return its result, and what was understood.

    `data` is files, or a table from `frames.to_arrow`. `texts` names, in folded case, the columns that must be
    read as text.
    """
    options = Reading(**{find_name(name, list(Reading.__annotations__), "option"): one for name, one in given.items()})
    require(options.decimal in (None, ".", ","), f"The decimal mark is {options.decimal!r}; give '.' or ','.")
    require((options.skip or 0) >= 0, f"skip is {options.skip}; give 0 or more rows.")
    paths = paths_of(data)
    if paths is None:
        return _from_arrow(store, data, use), {}
    for path in paths:
        require(not path.is_dir(), f"{path} is a folder; name the files in it, as in {path}/*.")
        require(str(path) == "-" or path.exists(), f"There is no file {path}; check the path.")
    kinds = {next((kind for kind in (PARQUET, JSON, (".npy",)) if _ending(path) in kind), None) for path in paths}
    require(len(kinds) == 1, "The files are of different formats; import one kind, and `append` the others.")
    name, kind = listed([str(path) for path in paths]).replace("'", ""), kinds.pop()
    with _explained(name):
        if kind is None:
            return _from_text(store, paths, options, texts, use)
        if kind == (".npy",):
            import numpy as np

            return _from_arrow(
                store, frames.to_arrow(np.concatenate([np.load(path, allow_pickle=False) for path in paths])), use
            ), {}
        with store.scratch() as scratch:
            parts = [_flattened(scratch, _parquet(path) if kind == PARQUET else _json(scratch, path)) for path in paths]
        _require_alike([names for _, names in parts], paths)
        return _write(store, " UNION ALL BY NAME ".join(select for select, _ in parts), use), {}


class _Unreadable(Exception):
    """DuckDB failed on the data, and not on the database."""


def _without_nan(session: Session, select: str) -> str:
    """NaN is stored as NULL. DuckDB sorts NaN above every number, so `x > 100` would hold for it."""
    types = session.types(f"({select})")
    require(
        any(kind_of(kind) != "other" for kind in types.values()),
        "The data holds only nested values; give one flat record for each row.",
    )
    # With thousands of columns, REPLACE or isnan would take minutes to plan.
    values = (
        f"nullif({name}, 'NaN') AS {name}" if kind in ("FLOAT", "DOUBLE") else name
        for name, kind in zip(map(quoted, types), types.values(), strict=True)
    )
    return f"SELECT {', '.join(values)} FROM ({select})"


def _write(store: Store, select: str, use: Callable[[Session, str], T]) -> T:
    with store.write(files=True) as session:
        try:
            return use(session, _without_nan(session, select))
        except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
            raise _Unreadable(str(error)) from error


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except duckdb.OutOfMemoryException as error:
        raise LimitError(NO_MEMORY) from error
    except (
        _Unreadable,
        duckdb.Error,
        OSError,
        EOFError,
        zlib.error,
        gzip.BadGzipFile,
        ValueError,
        LookupError,
    ) as error:
        raise InputError(f"{name} can't be read: {first_line(error)}; check the file and its ending.") from error


def _from_arrow(store: Store, table: Any, use: Callable[[Session, str], T]) -> T:
    with store.write(light=True) as session, session.holding(table, "_ce_frame") as name:
        session.expect(table.num_rows * table.num_columns)
        return use(session, f"FROM {name}")


def _require_alike(layouts: list[list[str]], paths: list[Path]) -> None:
    for names, path in zip(layouts, paths, strict=True):
        odd = {name.casefold() for name in names} ^ {name.casefold() for name in layouts[0]}
        require(
            not odd,
            f"{path} and {paths[0]} differ in the columns {listed(sorted(odd))}; give files with the same columns.",
        )


def _parquet(path: Path) -> str:
    return f"read_parquet({path_literal(path)}, hive_partitioning = false)"


def _json(scratch: Any, path: Path) -> str:
    """Strings stay strings, however much they look like dates."""
    source = f"{path_literal(path)}, hive_partitioning = false"
    guess = f"FROM read_json({source}, sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0)"
    types = {name: str(kind) for name, kind, *_ in scratch.execute(f"{guess} LIMIT 0").description}
    kept = {name: "VARCHAR" if kind.startswith(("DATE", "TIME", "UUID")) else kind for name, kind in types.items()}
    return (
        f"read_json({source},"
        f" columns = {{{', '.join(f'{literal(name)}: {literal(kind)}' for name, kind in kept.items())}}})"
    )


def _flattened(scratch: Any, relation: str) -> tuple[str, list[str]]:
    """A query in which each list of numbers is spread over columns, and its columns' names."""
    values = []
    for name, kind, *_ in scratch.execute(f"FROM {relation} LIMIT 0").description:
        inner, is_list, _ = str(kind).rpartition("[")
        if is_list and kind_of(inner) == "number":
            least, most = scratch.execute(
                f"SELECT min(len({quoted(name)})), max(len({quoted(name)})) FROM {relation}"
            ).fetchone()
            if least != most:
                frames.note_uneven(name)
                most = 0
            values += [(f"{quoted(name)}[{at + 1}]", f"{name}_{at}") for at in range(most or 0)]
        elif str(kind) == "JSON":  # words among numbers
            values.append((f"nullif({quoted(name)} ->> '$', '')", name))
        else:
            values.append((quoted(name), name))
    names = column_names(name for _, name in values)
    selected = ", ".join(f"{value} AS {quoted(name)}" for (value, _), name in zip(values, names, strict=True))
    return f"SELECT {selected} FROM {relation}", names


def _from_text(
    store: Store,
    paths: list[Path],
    options: Reading,
    texts: Collection[str],
    use: Callable[[Session, str], T],
) -> tuple[T, dict[str, Any]]:
    """Large files are read once on the strength of their first rows. Only a surprise costs another pass."""
    with tempfile.TemporaryDirectory(prefix="crossedge-") as folder:
        files = [
            TextFile(
                _seekable(path, Path(folder)), "the input" if str(path) == "-" else str(path), options, Path(folder)
            )
            for path in paths
        ]
        _require_alike([file.names for file in files], paths)
        names = files[0].names
        check_width(len(names))

        def cells(doubles: frozenset[str] = frozenset()) -> str:
            folded = {name.casefold() for name in doubles}
            parts = (
                f"FROM {file.relation(frozenset(name for name in file.names if name.casefold() in folded))}"
                for file in files
            )
            return f"({' UNION ALL BY NAME '.join(parts)})"

        profiles: dict[str, celltypes.Profile] = {}
        due, whole = names, all(file.small for file in files)
        while True:
            try:
                with store.scratch() as scratch:
                    profiles |= celltypes.profile(scratch, cells(), due, whole)
                found = celltypes.typed(profiles, names, options.decimal, texts)
                present = " OR ".join(f"{quoted(name)} IS NOT NULL" for name in names)
                select = f"SELECT {found.values} FROM {cells(found.doubles)} WHERE {present}"
                return _write(store, select, use), files[0].understood | {"decimal": found.decimal}
            except (_Unreadable, duckdb.InvalidInputException) as error:
                guessed = [name for name, one in profiles.items() if not one["whole"]]
                if celltypes.SURPRISE in str(error) and guessed:  # only a column that was checked can have failed so
                    due, whole = [name for name in guessed if name not in found.doubles], True
                elif "Conversion Error" in str(error) and guessed:
                    due, whole = guessed, True
                elif irregular := [file for file in files if not file.tidied]:
                    for file in irregular:
                        file.tidy()
                else:
                    raise


def _seekable(path: Path, folder: Path) -> Path:
    """Standard input and pipes can be read only once, so they are copied."""
    if str(path) != "-" and path.is_file():
        return path
    with (
        tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy,
        contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream,
    ):
        shutil.copyfileobj(stream, copy)
    return Path(copy.name)
