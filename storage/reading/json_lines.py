"""JSON Lines, and a JSON array of records."""

import contextlib
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from crossedge.errors import InputError, require
from crossedge.storage.names import check_width, literal, quoted
from crossedge.storage.reading.grid import Reader
from crossedge.storage.reading.lists import spread_lists
from crossedge.storage.reading.options import Reading
from crossedge.storage.reading.source import Source, path_literal

BLOCK_CELLS = 2**22
MAX_NESTED_KEYS = 200  # an object with more is kept as JSON text
MAX_BRACKETS = 2000
_WHOLE_NUMBERS = {"UBIGINT", "BIGINT", "HUGEINT"}

Structure = Any  # as DuckDB's json_structure gives it: a type's name, a list of one structure, or a dict of them


class JsonFile(Reader):
    decimal = "."

    def __init__(self, source: Source, options: Reading, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__(source)
        self._connection = connection
        self.understood["encoding"] = source.decode(options.encoding)
        path = self._tidied() if source.mark_length() else source.path
        try:
            structure = self._structure(path)
        except duckdb.InvalidInputException:
            structure = self._structure(path := self._tidied())
        # DuckDB ignores the case of column names, so keys such as x and X are read by separate scans.
        scans: list[dict[str, str]] = []
        for key in structure:
            scan = next((one for one in scans if key.lower() not in one), None)
            if scan is None:
                scans.append(scan := {})
            scan[key.lower()] = key
        values: dict[str, str] = {}
        relations = []
        for number, scan in enumerate(scans):
            types = ", ".join(f"{literal(key)}: {literal(_column_type(structure[key]))}" for key in scan.values())
            aliases = {key: f"c{number}_{at}" for at, key in enumerate(scan.values())}
            how = f"columns = {{{types}}}, format = 'auto', records = true, hive_partitioning = false"
            relations.append(f"read_json({path_literal(path)}, {how}) scan{number}({', '.join(aliases.values())})")
            values |= aliases
        names = {values[key]: key for key in structure}
        self._select, self.names = spread_lists(connection, " POSITIONAL JOIN ".join(relations), names)

    def _structure(self, path: Path) -> dict[str, Structure]:
        """Every key of every record, in the first record's order, with the type that holds all its values."""
        records = f"read_json_objects({path_literal(path)}, format = 'auto', hive_partitioning = false)"
        # DuckDB would crash on a record nested thousands deep, so one with that many brackets is tried in Python first.
        brackets = "strlen(json) - strlen(replace(replace(json, '[', ''), '{', ''))"
        is_risky = f"if(strlen(json) > {MAX_BRACKETS}, {brackets} > {MAX_BRACKETS}, false)"
        structures = f"SELECT {is_risky} AS risky, if(risky, json, json_structure(json)) FROM {records}"
        merged: Structure = "NULL"
        for query in f"{structures} LIMIT 1", f"SELECT DISTINCT * FROM ({structures}) ORDER BY ALL":
            for risky, text in self._connection.execute(query).fetchall():
                structure = json.loads(text)
                if risky:
                    ((found,),) = self._connection.execute(f"SELECT json_structure({literal(text)})").fetchall()
                    structure = json.loads(found)
                cause = f"{self.source.name} holds a value that is no record"
                require(isinstance(structure, dict), f"{cause}; give {{…}} for each row.")
                merged = _merged(merged, structure)
                check_width(len(merged))
        require(isinstance(merged, dict) and merged, f"{self.source.name} has no records; check the file.")
        if len(merged) > 1 and all(isinstance(one, list | dict) for one in merged.values()):
            fix = "save a record for each row (orient='records' in pandas)"
            several = self._connection.execute(f"FROM {records} LIMIT 2").fetchall()[1:]
            require(several, f"{self.source.name} holds whole columns; {fix}.")
        require("" not in merged, f"{self.source.name} has an empty key; give that column a name.")
        return dict(merged)

    def _tidied(self) -> Path:
        """A copy without what editors add: a byte order mark, comments, code fences, and commas between lines."""
        with (
            self.source.path.open(encoding="utf-8-sig") as stream,
            tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self.source.folder, delete=False) as copy,
        ):
            lines = {number: line for number, line in enumerate(stream, 1) if not re.match(r"\s*($|//|#|```)", line)}
            with contextlib.suppress(json.JSONDecodeError):  # one array, or one record, over any number of lines
                json.loads(text := "".join(lines.values()))
                lines = {1: text}
            for number, line in lines.items():
                line = re.sub(r",\s*(\}?)\s*$", r"\1", line.rstrip())
                try:
                    json.loads(line)
                except json.JSONDecodeError as error:
                    cause = f"Line {number} of {self.source.name} is not one JSON record"
                    raise InputError(f"{cause} ({error.msg}, at character {error.pos + 1}); correct it.") from None
                copy.write(line + "\n")
        return Path(copy.name)

    def blocks(self) -> Iterator[pa.Table]:
        for batch in self._connection.execute(self._select).to_arrow_reader(max(2048, BLOCK_CELLS // len(self.names))):
            yield pa.Table.from_batches([batch])


def _merged(first: Structure, second: Structure) -> Structure:
    if first == second or second == "NULL":
        return first
    if first == "NULL":
        return second
    if isinstance(first, dict) and isinstance(second, dict):
        first.update({key: _merged(first.get(key, "NULL"), value) for key, value in second.items()})
        return first
    if isinstance(first, list) and isinstance(second, list):
        return [_merged(first[0], second[0])]
    if isinstance(first, str) and isinstance(second, str) and {first, second} <= {*_WHOLE_NUMBERS, "DOUBLE"}:
        return "DOUBLE" if "DOUBLE" in (first, second) else "HUGEINT"
    return "JSON"


def _column_type(structure: Structure) -> str:
    """Whole numbers are read as text, like those of a CSV file, so that none is too long to keep."""
    return "VARCHAR" if isinstance(structure, str) and structure != "DOUBLE" else _sql_type(structure)


def _sql_type(structure: Structure) -> str:
    if isinstance(structure, list):
        return f"{_sql_type(structure[0])}[]"
    if isinstance(structure, dict):
        if not 0 < len({key.lower() for key in structure if key}) == len(structure) <= MAX_NESTED_KEYS:
            return "JSON"
        return f"STRUCT({', '.join(f'{quoted(key)} {_sql_type(value)}' for key, value in structure.items())})"
    return "BIGINT" if structure in _WHOLE_NUMBERS else "JSON" if structure == "NULL" else str(structure)
