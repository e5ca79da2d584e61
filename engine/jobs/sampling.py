"""Drawing the rows for `sample` from a stored table, a batch at a time, since the table may not fit in memory."""

import zlib

import numpy as np

from crossedge.analyses.columns import Column, Levels, from_arrow
from crossedge.statistics.draws import shuffled
from crossedge.storage.names import ROW_ID
from crossedge.storage.selection import Selection
from crossedge.trees.digests import row_digests


def draw_sample(selection: Selection, size: int, seed: int) -> np.ndarray:
    """The ids of a random subset. It depends on the seed and on the rows' content, and not on their order."""
    names = [name for name in selection.types if selection.aside.get(name) not in ("row counter", "label")]
    ids, digests = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for batch in selection.batches(names):
        ids.append(batch[ROW_ID].to_numpy())
        digests.append(row_digests(np.column_stack([_numbers(from_arrow(batch[name])) for name in names])))
    halves = np.concatenate(digests).view(np.int32).reshape(-1, 2)  # which a float holds exactly
    return np.concatenate(ids)[shuffled(halves.astype(np.float64), seed)[:size]]


def _numbers(column: Column) -> np.ndarray:
    if isinstance(column, Levels):
        return np.array([*(zlib.crc32(name.encode()) for name in column.names), -1], np.float64)[column.codes]
    return np.nan_to_num(column.astype(np.float64), nan=np.pi)
