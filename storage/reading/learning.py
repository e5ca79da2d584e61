"""The formats of machine-learning repositories: Weka's ARFF, and LIBSVM."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from crossedge.errors import InputError, require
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
        import arff

        super().__init__(source)
        self.understood["encoding"] = source.decode(options.encoding)
        # The library knows no dates, and would cut the fractions off an attribute that is declared an integer.
        text = source.path.read_text(encoding="utf-8-sig")
        text = re.sub(r"""(?im)^(\s*@attribute)\s+('.*?'|".*?"|\S+)\s+(date|integer)\b.*""", r"\1 \2 string", text)
        try:
            found = arff.loads(re.sub(r"(?im)^\s*(@\w+)[ \t]+", r"\1 ", text))
        except arff.ArffException as error:
            raise InputError(f"{source.name} can't be read as ARFF ({first_line(error)}); correct it.") from error
        require(found["data"], f"{source.name} has no rows; check the file.")
        self.names = column_names(name for name, _ in found["attributes"])
        nominal = (isinstance(kind, list) for _, kind in found["attributes"])
        self.categories = list(itertools.compress(self.names, nominal))
        self._table = pa.table([pa.array(cells) for cells in zip(*found["data"], strict=True)], self.names)

    def blocks(self) -> Iterator[pa.Table]:
        yield self._table


class LibsvmFile(Reader):
    """The columns are `label`, and x1, x2, … as the file numbers them. An absent entry is 0."""

    def __init__(self, source: Source, options: Reading) -> None:
        from sklearn.datasets import load_svmlight_file

        super().__init__(source)
        with source.path.open("rb") as stream:
            self._matrix, self._labels = load_svmlight_file(stream, zero_based=True)
        check_width(self._matrix.shape[1])
        self.span = range(int(0 not in self._matrix.indices), self._matrix.shape[1])

    def cover(self, span: range) -> None:
        self.span, self.names = span, ["label", *(f"x{at}" for at in span)]
        self._matrix.resize(len(self._labels), span.stop)

    def blocks(self) -> Iterator[pa.Table]:
        labels = self._labels if (self._labels % 1).any() else self._labels.astype(np.int64)
        for start in range(0, len(labels), size := BLOCK_CELLS // len(self.names)):
            dense = self._matrix[start : start + size].toarray(order="F")
            yield pa.table([labels[start : start + size], *dense.T[self.span.start :]], self.names)


def give_one_width(readers: Sequence[Reader], known: Collection[str]) -> None:
    """A LIBSVM file doesn't mention a column in which it has only zeros, so it takes those of the other files."""
    files = [reader for reader in readers if isinstance(reader, LibsvmFile)]
    used = [at for file in files for at in file.span] + [int(name[1:]) for name in known if re.fullmatch(r"x\d+", name)]
    for file in files:
        file.cover(range(min(used, default=1), max(used, default=0) + 1))
