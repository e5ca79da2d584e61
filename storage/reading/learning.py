"""The formats of machine-learning repositories: Weka's ARFF, and LIBSVM."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from crossedge.errors import InputError
from crossedge.storage.failures import first_line
from crossedge.storage.names import check_width, column_names
from crossedge.storage.reading.grid import Reader
from crossedge.storage.reading.options import Reading
from crossedge.storage.reading.source import Source

BLOCK_CELLS = 2**23


def sniff(path: Path) -> str | None:
    """The ending that a file of either format would have. They are often published without one."""
    with path.open("rb") as stream:
        head = stream.read(2**16)
    if re.search(rb"(?im)^@relation\s", head) and re.search(rb"(?im)^@attribute\s", head):
        return ".arff"
    lines = [line.partition(b"#")[0].strip() for line in head.splitlines()[:20]]
    lines = [line for line in (lines[:-1] or [lines[0].rpartition(b" ")[0]]) if line]  # the last may be cut short
    sparse = all(re.fullmatch(rb"[-+.\de]+(\s+(qid|[1-9]\d*|0):[-+.\deE]+)*", line) for line in lines)
    return ".libsvm" if sparse and any(line.count(b":") > 1 for line in lines) else None


class ArffFile(Reader):
    decimal = "."

    def __init__(self, source: Source, options: Reading) -> None:
        from scipy.io import arff

        super().__init__(source)
        source.decode(options.encoding)
        try:
            with source.path.open(encoding="utf-8-sig") as stream:
                rows, attributes = arff.loadarff(stream)
        except (NotImplementedError, ValueError, IndexError, StopIteration, arff.ArffError) as error:
            raise InputError(
                f"{source.name} can't be read as ARFF ({first_line(error)}). Dense rows of numbers, dates and"
                " categories in ASCII can; save any other as CSV."
            ) from error
        self.names = column_names(attributes.names())
        self.categories = [name for name, kind in zip(self.names, attributes.types(), strict=True) if kind == "nominal"]
        columns = [rows[name] for name in attributes.names()]
        self._table = pa.table(
            [pa.array(one if one.dtype.kind == "f" else _as_text(one), from_pandas=True) for one in columns], self.names
        )

    def blocks(self) -> Iterator[pa.Table]:
        yield self._table


def _as_text(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnat(values), "", values.astype(str)) if values.dtype.kind == "M" else values.astype(str)


class LibsvmFile(Reader):
    """The columns are `label`, and x1, x2, … as the file numbers them. An absent entry is 0."""

    def __init__(self, source: Source, options: Reading) -> None:
        from sklearn.datasets import load_svmlight_file

        super().__init__(source)
        with source.path.open("rb") as stream:
            self._matrix, self._labels = load_svmlight_file(stream, zero_based=True)
        check_width(self._matrix.shape[1])
        self._first = int(0 not in self._matrix.indices)
        self.names = ["label", *(f"x{at}" for at in range(self._first, self._matrix.shape[1]))]

    def blocks(self) -> Iterator[pa.Table]:
        labels = self._labels if (self._labels % 1).any() else self._labels.astype(np.int64)
        for start in range(0, len(labels), size := BLOCK_CELLS // len(self.names)):
            dense = self._matrix[start : start + size].toarray(order="F")
            yield pa.table([labels[start : start + size], *dense.T[self._first :]], self.names)
