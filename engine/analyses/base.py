"""A question: an analysis with its options. It plans which columns it needs, and then computes from prepared data."""

import functools
import importlib
import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from crossedge.analyses.rowtree import Origin
from crossedge.analyses.sources import Checkpoints, TreeSource
from crossedge.distributed import running
from crossedge.errors import find_name, option, require
from crossedge.options import Common, Values, declare
from crossedge.prepare import FeatureChooser, Plan, PreparedData, RowReader, Table, prepare
from crossedge.results import Result
from crossedge.runtime import serial_blas

LabelKind = Literal["error", "squared"]

MAX_LAYERS = 100
_QUESTIONS: dict[str, type[Question[Result]]] = {}


@dataclass(frozen=True, kw_only=True)
class Question[R: Result](Common, ABC):
    analysis: ClassVar[str]  # its module's name, which is also its command's
    result: ClassVar[type[Result]]
    counts_units = True
    version: ClassVar[int] = 2  # of the method; raising it makes stored results stale
    keeps_replicates: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "result" in vars(cls):
            cls.analysis = cls.__module__.rpartition(".")[2]
            _QUESTIONS[cls.analysis] = cls

    def labels(self) -> list[str]:
        """The values of the options that name one column, any of which may be a SQL expression."""
        columns = [one for one in fields(self) if one.metadata["metavar"] == "COL" or one.metadata.get("by_value")]
        given = {one.name: vars(self)[one.name] for one in columns}
        for name, value in given.items():
            require(not isinstance(value, Values), f"A dataset's {option(name)} is one of its columns; give its name.")
        return list(filter(None, given.values()))

    def chooser(self, table: Table) -> FeatureChooser:
        return FeatureChooser(table, takes_categories=self.categories == "keep")

    @abstractmethod
    def plan(self, chooser: FeatureChooser) -> Plan:
        """Which columns and which tree the analysis needs."""

    def needs_points(self, data: PreparedData, distinct: int) -> bool:
        """Whether the features must be read even though the tree is stored. `distinct` is its number of points."""
        return True

    @abstractmethod
    def run(self, data: PreparedData, trees: TreeSource, checkpoints: Checkpoints) -> R:
        """Compute the result. Whether the trees and checkpoints are stored is not its concern."""

    def ask(self, table: Table, kept: dict[str, list[float]] | None = None) -> R:
        """Answer on a table in memory. `kept` is as for `Checkpoints`."""
        require(not self.where, f"{option('where')} is SQL, for stored datasets; index the array or frame instead.")
        origin = Origin(functools.partial(table.read, [name for name, kind in table.kinds.items() if kind != "other"]))
        question = self
        for name in (one.name for one in fields(self) if one.metadata.get("by_value") and vars(self)[one.name]):
            given = vars(self)[name]
            table, column = table.with_column(name, given.data if isinstance(given, Values) else given)
            question = replace(question, **{name: column})  # type: ignore[arg-type]
        with running(self.threads, self.scheduler, self.force), serial_blas:
            rows, checkpoints = RowReader(table, question.plan(self.chooser(table))), Checkpoints(kept)
            result = question.run(prepare(rows, rows.features()), TreeSource(origin, checkpoints), checkpoints)
        return result.with_indexes(table.indexes())


def find_question(analysis: str) -> type[Question[Result]]:
    """The question of the analysis that has this name."""
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for name in [analysis] if analysis in modules else modules:
        importlib.import_module(f"{__package__}.{name}")
    return _QUESTIONS[find_name(analysis, _QUESTIONS, "analysis")]


def layers_option(default: int) -> Any:
    return declare(default, "Use this many edge-disjoint trees, the k-MST.", "K", within=(1, MAX_LAYERS))


def label_kind_option() -> Any:
    return declare(None, "`error` takes the label as classes, and `squared` as a number.", shown="by its values")


def show_option() -> Any:
    return declare(None, "Columns to show beside each listed row, such as its key.", "COLS")


def label_option(default: object, use: str = "", numbers_too: bool = False, **details: object) -> Any:
    return declare(
        default, f"The column of classes{' or of numbers' * numbers_too}, or a SQL expression{use}.", "COL", **details
    )
