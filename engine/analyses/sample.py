"""The rows that an analysis works on: complete, checked, and placed in a space."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from crossedge.analyses import features as feature_rules
from crossedge.analyses.columns import Column, Levels, as_levels, missing, take
from crossedge.analyses.features import Names
from crossedge.analyses.space import METRICS, SCALES, Request, Space
from crossedge.analyses.table import Table
from crossedge.errors import InputError, find_name, listed, require, require_whole
from crossedge.storage.names import SIDE
from crossedge.trees.limits import check_memory
from crossedge.trees.tree import Tree

MOST_CLASSES = 1000
MOST_LEVELS = 5000


@dataclass(frozen=True)
class Options:
    """The options that every analysis takes."""

    features: Names = None
    exclude: Names = None
    scale: str | None = None
    metric: str = "euclidean"
    representation: dict[str, Any] | None = None
    seed: int = 0
    sample: int | None = None
    refit: bool = False

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        names = [one.name for one in dataclasses.fields(cls)]
        for name in given:
            require(name == find_name(name, names, "option"), f"Write the option {name!r} in lower case.")
        options = cls(**given)
        require_whole(options.seed, "seed", 0, 2**63 - 1)
        require_whole(options.sample, "sample", 4, 2**31)
        return options


class Sample:
    """Reading is as late as can be: with a stored tree, the features may never be read at all."""

    def __init__(
        self,
        table: Table,
        given: dict[str, Any],
        labels: Sequence[str] = (),
        *,
        layers: int = 0,
        least: int = 4,
        carry: Sequence[str] = (),
    ) -> None:
        """`labels` must be present in a row and `carry` need not; `layers` is the k of any tree to come."""
        self.table, self.options, self.layers, self.least = table, Options.of(given), layers, least
        self.notes: list[str] = []
        options, self.label_names = self.options, [find_name(name, table.kinds, "column") for name in [*labels, *carry]]
        self._numeric = feature_rules.numeric_texts(table) | {
            name for name, kind in table.kinds.items() if kind == "number"
        }
        fixed = options.representation
        require(
            not fixed or options.features is options.exclude is options.scale is None,
            "A representation fixes the features and scale; leave those options out.",
        )
        named = fixed["features"] if fixed else options.features
        self.features, self.left_out = feature_rules.choose(
            table, named, options.exclude, self.label_names, self._numeric
        )
        metric = find_name(options.metric, METRICS, "metric")
        scale = find_name(options.scale or ("none" if metric == "cosine" else "standard"), SCALES, "scale")
        self._all_ids, self._labels = table.read(self.label_names)
        self._absent = {
            name: gaps for name in self.label_names[: len(labels)] if (gaps := missing(self._labels[name])).any()
        }
        self.request = Request(self.features, scale, metric, fixed, list(self._absent))
        self._tree: Tree | None = None
        self._loaded = False
        if layers and not options.refit and (found := table.recall(self.request, self._all_ids, layers)):
            self._tree = found[0]
            self._keep(found[1])
        else:
            self._load()

    def _keep(self, complete: np.ndarray) -> None:
        self._rows = None if complete.all() else np.flatnonzero(complete)
        self.ids = self._all_ids if self._rows is None else self._all_ids[self._rows]
        self.dropped = len(complete) - len(self.ids)

    def _kept(self, column: Column) -> Column:
        return column if self._rows is None else take(column, self._rows)

    def _load(self) -> None:
        check_memory(len(self._all_ids), len(self.features), copies=3)
        ids, columns = self.table.read(self.features)
        require(
            np.array_equal(ids, self._all_ids),
            "The filter picks other rows each time; use --sample for a random subset.",
        )
        absent, levels = dict(self._absent), (self.options.representation or {}).get("levels")
        for name, column in columns.items():
            if isinstance(column, Levels) and (name in self._numeric if levels is None else name not in levels):
                column = columns[name] = feature_rules.as_numbers(name, column, ids)
            if isinstance(column, Levels) or (column.dtype.kind == "f" and not np.isfinite(column).all()):
                absent[name] = missing(column)
                if isinstance(column, np.ndarray) and len(rows := np.flatnonzero(np.isinf(column))):
                    raise InputError(
                        f"Column {name!r} is infinite in {feature_rules.row_name(ids[rows[0]])};"
                        " correct it or filter it out."
                    )
        complete = ~np.logical_or.reduce([np.zeros(len(ids), bool), *absent.values()])
        self._keep(complete)
        if len(self.ids) < self.least:
            worst = max(absent, key=lambda name: absent[name].sum()) if self.dropped else None
            why = (
                f"; column {worst!r} is missing in {absent[worst].sum():,} rows, so --exclude it"
                if worst
                else "; give more rows"
            )
            raise InputError(f"There are {len(self.ids)} usable rows, and this needs at least {self.least}{why}.")
        if self.options.sample and not self.table.sampled and len(self.ids) > self.options.sample:
            from crossedge.statistics.draws import shuffled

            content = [
                np.nan_to_num(one.codes if isinstance(one, Levels) else one)
                for one in map(self._kept, (columns | self._labels).values())
            ]
            order = shuffled(np.column_stack(content).astype(np.float64), self.options.seed)
            self._rows = np.sort(np.flatnonzero(complete)[order[: self.options.sample]])
            self.ids = ids[self._rows]
        self._columns = {
            name: as_levels(one) if isinstance(one, Levels) or name in (levels or {}) else one
            for name, one in zip(columns, map(self._kept, columns.values()), strict=True)
        }
        for name, column in self._columns.items():
            if isinstance(column, Levels):
                require(
                    len(column.names) <= MOST_LEVELS,
                    f"Column {name!r} has {len(column.names):,} levels, above the limit of {MOST_LEVELS:,};"
                    " leave it out.",
                )
                require(
                    levels or len(column.names) <= max(20, len(self.ids) / 2),
                    f"Column {name!r} is text that is nearly all distinct; leave it out,"
                    " or make it a number with `relabel`.",
                )
                _check_spellings(name, column)
                check_memory(len(self.ids), len(column.names), copies=2)
        self._space = self.table.space(self.request, self._columns, self.options.refit, self.layers)
        self._loaded = True

    @property
    def columns(self) -> dict[str, Column]:
        if not self._loaded:
            self._load()
        return self._columns

    @property
    def space(self) -> Space:
        if not self._loaded:
            self._load()
        return self._space

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.points(self.columns)

    def tree(self, ordered: bool = False) -> Tree:
        """The tree. `ordered` asks for points numbered in lexicographic order, as random draws need."""
        if self._tree is None or (ordered and not self._loaded):
            self.points  # noqa: B018
            self._tree = self.table.tree(self, self.layers)
        return self._tree.layers(self.layers)

    def column(self, at: int) -> Column:
        """One of the label or carried columns."""
        return self._kept(self._labels[self.label_names[at]])

    def classes(self, at: int = 0) -> Levels:
        """A label column, checked to be one."""
        name, levels = self.label_names[at], as_levels(self.column(at))
        count, rows = len(levels.names), len(levels.codes)
        if name == SIDE:
            require(count == 2, "One of the two tables has no usable row; check their columns and the filter.")
            return levels
        require(
            count > 1,
            f"Column {name!r} holds one class, {listed(levels.names)}; choose a column or rows with two or more.",
        )
        require(
            count <= max(2, rows / 2),
            f"Column {name!r} has {count:,} distinct values in {rows:,} rows, so it is no class label;"
            " choose another, or bin it with `relabel`.",
        )
        require(
            count <= MOST_CLASSES,
            f"Column {name!r} has {count:,} classes, above the limit of {MOST_CLASSES:,}; merge some with `relabel`.",
        )
        _check_spellings(name, levels)
        if (fitted := self.options.representation) and fitted["label"] == name:
            self.notes.append(
                f"The representation was fitted to {name!r}. On the rows that it was fitted on,"
                " the classes look farther apart than they are."
            )
        return levels

    def common(self) -> dict[str, Any]:
        """The fields of `results.Result`."""
        return {
            "rows": len(self.ids),
            "dropped_rows": self.dropped,
            "features": self.features,
            "left_out": self.left_out,
            "work": self.table.work,
            "notes": self.notes,
        }

    def digest(self, *labels: np.ndarray) -> str:
        """Identifies the points, each with its labels, whatever their order."""
        from crossedge.trees.digests import column_digests, row_digests

        return f"{self.points.shape}{column_digests([row_digests(self.points), *labels]).sum()}"


def _check_spellings(name: str, levels: Levels) -> None:
    spellings: dict[str, str] = {}
    for level in levels.names:
        twin = spellings.setdefault(level.casefold(), level)
        require(
            twin == level,
            f"Column {name!r} holds both {twin!r} and {level!r}, which differ only in letter case;"
            " use `relabel` to merge them or to tell them apart.",
        )
