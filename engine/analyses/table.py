"""What an analysis asks of its data, and the answers for data held in memory. `jobs.stored` answers for a dataset."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossedge.analyses.columns import Column, Levels, from_arrow, joined
from crossedge.analyses.space import Request, Space
from crossedge.errors import require
from crossedge.runtime import executor
from crossedge.spelling import fold
from crossedge.storage.names import CATEGORIES, SIDE, is_counter, one_sided
from crossedge.trees.tree import Tree

if TYPE_CHECKING:
    from crossedge.analyses.sample import Sample

Values = list[float]
Replicate = Callable[[int], tuple[np.ndarray, np.ndarray]]  # from its number to its points and each row's partner


class Table:
    """Named columns, and a source of trees. Here every tree is built afresh and nothing is kept."""

    sampled = False  # whether the `sample` option was applied before the rows were read

    def __init__(self, kinds: dict[str, str], aside: dict[str, str]) -> None:
        self.kinds = kinds  # of each column: number, text or other
        self.aside = aside  # numeric columns that are no features unless named, with the reason
        self.work = "reused"
        self.computed = 0  # steps

    def did(self, work: str) -> None:
        self.work = max(self.work, work, key=["reused", "updated", "built"].index)

    def read(self, names: Sequence[str]) -> tuple[np.ndarray, dict[str, Column]]:
        """The rows' ids, and the named columns."""
        raise NotImplementedError

    def peek(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Some of the values of each named text column."""
        raise NotImplementedError

    def recall(self, request: Request, ids: np.ndarray, layers: int) -> tuple[Tree, np.ndarray] | None:
        """A stored tree of exactly these rows, and which of them it holds."""
        return None

    def space(self, request: Request, columns: dict[str, Column], refit: bool, layers: int) -> Space:
        """The space for these rows. This is the last call that reads the data; `layers` says if a tree will follow."""
        return request.fit(columns)

    def tree(self, sample: "Sample", layers: int) -> Tree:
        from crossedge.trees.grow import tree_of

        self.did("built")
        return tree_of(sample.points, layers)

    def subtree(self) -> Callable[[np.ndarray], Tree]:
        """A function that gives the tree of some of the rows of the last tree."""
        from crossedge.trees.grow import tree_of

        return tree_of

    def steps(
        self, key: Any, count: int, compute: Callable[[int], Values], stage: str, shared: bool = False
    ) -> np.ndarray:
        """Run the numbered steps of a job of many trees. `key` is all that their values depend on.

        `shared` steps belong to no dataset.
        """
        self.did("built")
        self.computed += count * (not shared)
        return np.array(executor().map(compute, range(count), stage))

    def replicates(
        self, sample: "Sample", key: list[Any], count: int, draw: Replicate, measure: Callable[..., Values]
    ) -> np.ndarray:
        """Steps that each measure a tree worth keeping. `key` is what the draws depend on besides the rows."""
        from crossedge.trees.grow import tree_of

        def step(number: int) -> Values:
            points, partner = draw(number)
            return measure(tree_of(points), partner)

        return self.steps(key, count, step, "Replicates")

    def attributes(self) -> Callable[[], tuple[np.ndarray, dict[str, Column]]]:
        """A way to read every column once the analysis is over."""
        return functools.partial(self.read, [name for name, kind in self.kinds.items() if kind != "other"])

    def output_check(self) -> Callable[[str | Path], None] | None:
        """A way to refuse an output that would overwrite the table's own files."""
        return None


class MemoryTable(Table):
    def __init__(self, columns: dict[str, Column], aside: dict[str, str]) -> None:
        super().__init__(
            {name: "text" if isinstance(one, Levels) else "number" for name, one in columns.items()}, aside
        )
        lengths = {len(one.codes if isinstance(one, Levels) else one) for one in columns.values()}
        require(
            len(lengths) == 1,
            f"The inputs have {' and '.join(map(str, sorted(lengths))) or 'no'} rows; give the same rows of each.",
        )
        self.columns, self.ids = columns, np.arange(lengths.pop())

    @classmethod
    def of(cls, data: Any, prefix: str = "x") -> "MemoryTable":
        """From an array, whose columns are named x0, x1, …, or from a frame."""
        from crossedge.storage import frames

        if (matrix := frames.as_matrix(data)) is not None:
            return cls({f"{prefix}{at}": column for at, column in enumerate(matrix.T)}, {})
        table = frames.to_arrow(data, prefix)
        columns = {name: from_arrow(table[name]) for name in table.column_names}
        numeric = {name: one for name, one in columns.items() if isinstance(one, np.ndarray) and len(one)}

        def distinct(name: str) -> int:
            return len(np.unique(numeric[name][numeric[name] % 1 == 0]))

        spans = {name: float(one.max()) - float(one.min()) for name, one in numeric.items() if len(columns) > 1}
        counters = [name for name, span in spans.items() if is_counter(name, len(table), span, distinct)]
        return cls(columns, frames.categorical(table) | dict.fromkeys(counters, "row counter"))

    def beside(self, other: "MemoryTable") -> tuple["MemoryTable", list[str]]:
        """This table with another's columns added, and the names that they go by there."""
        names = [name + "_" * (name in self.columns) for name in other.columns]
        categories = {
            name: CATEGORIES
            for name, own in zip(names, other.columns, strict=True)
            if other.aside.get(own) == CATEGORIES
        }
        return MemoryTable(
            self.columns | dict(zip(names, other.columns.values(), strict=True)), self.aside | categories
        ), names

    def labelled(self, labels: Any) -> tuple["MemoryTable", str]:
        """This table with its label column, which is given by name or by value."""
        if isinstance(labels, str):
            return self, labels
        column = MemoryTable.of(labels, "y")
        require(len(column.columns) == 1, f"The labels have {len(column.columns)} columns; give one.")
        name = next(iter(column.columns))
        table, names = self.beside(column)
        if name in self.columns:  # the frame holds the label too, and must not give it away
            table.aside = table.aside | {name: "label"}
        return table, names[0]

    def above(self, other: "MemoryTable", sides: tuple[str, str]) -> "MemoryTable":
        """The rows of both tables, with the column SIDE to tell them apart."""
        spelling = {fold(name): name for name in self.columns}
        below = {spelling.get(fold(name), name): one for name, one in other.columns.items()}
        blank = np.full(len(self.ids), np.nan), np.full(len(other.ids), np.nan)
        columns = {
            name: joined(self.columns.get(name, blank[0]), below.get(name, blank[1])) for name in self.columns | below
        }
        columns[SIDE] = Levels(np.repeat(np.array([0, 1], np.int32), [len(self.ids), len(other.ids)]), ["0", "1"])
        pooled = MemoryTable(columns, other.aside | self.aside | one_sided(self.columns, below, sides))
        pooled.ids = np.concatenate([self.ids, -1 - other.ids])
        return pooled

    def read(self, names: Sequence[str]) -> tuple[np.ndarray, dict[str, Column]]:
        return self.ids, {name: self.columns[name] for name in names}

    def peek(self, names: Sequence[str]) -> dict[str, list[str]]:
        some = {name: self.columns[name] for name in names}
        return {
            name: [one.names[code] for code in one.codes[one.codes >= 0][:1000].tolist()]
            for name, one in some.items()
            if isinstance(one, Levels)
        }
