"""Typing the cells of files, a block at a time, into tables on disk, so that a file need not fit in memory."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

from crossedge.errors import option
from crossedge.runtime import log, parallel, read_ahead
from crossedge.storage.reading.cells import Cells, Profile
from crossedge.storage.reading.column_types import Choice, Context, Plan, convert
from crossedge.storage.reading.grid import Reader

ROW_GROUP = 122_880  # DuckDB stores batches of exactly this length as they come, and any others a second time
MAX_WAITING_CELLS = 2**25
MIN_PARALLEL_ROWS = 5000  # shorter columns are mostly Python's work, which threads can't share


def stage(readers: Sequence[Reader], context: Context, folder: Path) -> tuple[list[pa.Table], Choice]:
    """Each file as a typed table. The files' `names` must be the same, in any order.

    The types are chosen from all the cells of all the files. Each block is converted by the choice that the cells
    so far suggest, and a file is read a second time only if later cells overturn that choice.
    """
    profiles = {name: Profile() for name in readers[0].names}
    files = [_StagedFile(folder / f"{number}.arrow") for number in range(len(readers))]
    for reader, file in zip(readers, files, strict=True):
        with file:
            for block in read_ahead(reader.blocks()):
                cells = _cells_of(block, reader)
                for name, column in cells.items():
                    profiles[name].add(column.profile)
                context = context._replace(earlier=context.earlier.with_decimal(reader.decimal))
                choice = Choice(profiles, context)
                file.write(cells, choice.plans)
        reader.report()
    if choice.doubt:
        raise choice.doubt
    for reader, file in zip(readers, files, strict=True):
        if file.plans != choice.plans:
            with file:
                for block in read_ahead(reader.blocks()):
                    file.write(_cells_of(block, reader), choice.plans)
    _report(choice)
    return [pa.ipc.open_file(pa.memory_map(str(file.path))).read_all() for file in files], choice


def _by_column[T](function: Callable[[str], T], names: list[str], rows: int) -> list[T]:
    return parallel(function, names) if rows >= MIN_PARALLEL_ROWS else list(map(function, names))


def _cells_of(block: pa.Table, reader: Reader) -> dict[str, Cells]:
    columns = dict(zip(reader.names, block.columns, strict=True))
    cells = _by_column(lambda name: Cells(columns[name].combine_chunks()), reader.names, len(block))
    return dict(zip(reader.names, cells, strict=True))


class _StagedFile:
    """An Arrow file whose blocks all follow one set of plans. `plans` is None if the plans changed on the way."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plans: dict[str, Plan] | None = None

    def __enter__(self) -> None:
        self._writer: pa.ipc.RecordBatchFileWriter | None = None
        self._waiting: list[pa.RecordBatch] = []

    def __exit__(self, error: object, *_: object) -> None:
        if self._writer:
            with self._writer:
                if not error:
                    self._flush(sum(map(len, self._waiting)))

    def write(self, cells: dict[str, Cells], plans: dict[str, Plan]) -> None:
        if self._writer and plans != self.plans:
            self.plans = None
            return
        names = list(cells)
        columns = _by_column(lambda name: convert(cells[name], plans[name]), names, len(cells[names[0]].values))
        self._waiting.append(batch := pa.record_batch(columns, names))
        self._writer, self.plans = self._writer or pa.ipc.new_file(self.path, batch.schema), plans
        while (rows := sum(map(len, self._waiting))) >= ROW_GROUP or rows * len(names) > MAX_WAITING_CELLS:
            self._flush(min(rows, ROW_GROUP))

    def _flush(self, rows: int) -> None:
        if self._writer and rows:
            table = pa.Table.from_batches(self._waiting)
            self._writer.write_table(table[:rows].combine_chunks())
            self._waiting = table[rows:].to_batches()


def _report(choice: Choice) -> None:
    if errors := sum(profile.counts["errors"] for profile in choice.profiles.values()):
        log.warning("Spreadsheet errors, such as #DIV/0!, are taken as missing values: %d in all.", errors)
    for name in choice.unordered:
        log.warning("The dates in %r stay text, since their order is unclear; give %s.", name, option("date_order"))
