"""The stored API: changing a dataset, and asking questions about it."""

import contextlib
import json
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from crossedge.analyses.base import LabelKind, Question, find_question
from crossedge.analyses.bayes import BayesError, BayesQuestion, LossName
from crossedge.analyses.changes import Changes, ChangesQuestion
from crossedge.analyses.compare import CompareQuestion, Comparison
from crossedge.analyses.copula import CopulaDependence, CopulaQuestion
from crossedge.analyses.dependence import Dependence, DependenceQuestion
from crossedge.analyses.duplicates import Duplicates, DuplicatesQuestion
from crossedge.analyses.fisher import Fisher, FisherQuestion
from crossedge.analyses.graph import Graph, GraphQuestion
from crossedge.analyses.mi import Information, MiQuestion
from crossedge.analyses.report import check_report, write_changes, write_drift, write_report
from crossedge.analyses.represent import Family, Representation, RepresentQuestion, transform
from crossedge.analyses.shift import Shift, ShiftQuestion
from crossedge.analyses.suspects import Suspects, SuspectsQuestion
from crossedge.analyses.tree import SpanningTree, TreeQuestion
from crossedge.errors import CrossedgeError, require
from crossedge.jobs import files, runner
from crossedge.jobs.job import selecting
from crossedge.jobs.stored_table import StoredTable
from crossedge.options import Names, Record, RunOptions, StoredOptions
from crossedge.prepare import Data, FeatureChooser, Levels
from crossedge.prepare.counters import row_counters
from crossedge.results import Result
from crossedge.spelling import fold
from crossedge.statistics.edgetests import Test
from crossedge.storage.catalogue import appending, datasets, inputs, labelling, records
from crossedge.storage.catalogue.inputs import Incoming
from crossedge.storage.catalogue.selection import Selection
from crossedge.storage.export.tables import write_table
from crossedge.storage.reading.frames import Importable
from crossedge.storage.reading.options import ReadingOptions
from crossedge.storage.schema import DatasetRecord, RepresentationRecord
from crossedge.storage.session import Session
from crossedge.storage.store import Store

type Source = "Dataset | str | Path"  # a dataset, its name, or a file


class Dataset:
    """A stored table. Each analysis takes the options of the function of its name, with columns given by name.

    In the examples, `wdbc` is `crossedge.open()["examples/wdbc.csv"]`.
    """

    def __init__(self, store: Store, name: str, imported: Record | None = None) -> None:
        self._store, self.name = store, name
        self.imported = imported  # the columns and how the file was read, if this object came from `add`

    def __repr__(self) -> str:
        return f"Dataset({self.name!r})"

    @property
    def rows(self) -> int:
        """How many rows it has."""
        return int(self.describe()["rows"])

    def describe(self) -> Record:
        """Its size, version and columns.

        >>> wdbc.describe()["columns"][-1]
        {'name': 'diagnosis', 'type': 'VARCHAR', 'missing': 0, 'note': None}
        """
        with self._store.read() as session:
            return describe(session, datasets.named(session, self.name))

    def spare(self, output: str | Path | None) -> None:
        """Refuse an output that would overwrite the database, or a file that any dataset came from.

        >>> wdbc.spare("edges.csv")
        """
        inputs.check_output(self._store, output)

    def _loading(
        self, data: Importable, reading: ReadingOptions
    ) -> contextlib.AbstractContextManager[tuple[Session, Incoming]]:
        from crossedge.storage.reading.loading import loading

        if not inputs.paths_of(data):
            return loading(self._store, data, reading)
        with self._store.read(light=True) as session:
            context = appending.reading_context(session, self.name)
        return loading(self._store, data, reading, *context)

    def append(self, data: Importable, *, again: bool = False, **reading: Unpack[ReadingOptions]) -> Record:
        """Add rows, given as to `Database.add`. Columns are matched by name. The next question updates the trees.

        A file whose content was added before is skipped, unless `again`. Arrays and frames are always added.

        >>> wdbc.append("examples/wdbc.csv")["added"]
        0
        """
        with self._loading(data, reading) as (session, incoming):
            dataset, outcome = appending.append(session, self.name, incoming, again)
        return _status(dataset) | outcome

    def delete(self, where: str) -> Record:
        """Remove the rows for which a SQL condition holds.

        >>> wdbc.delete("mean_radius > 25")["deleted"]
        5
        """
        with self._store.write(light=True) as session:
            dataset, deleted = datasets.delete(session, self.name, where)
        return _status(dataset) | {"deleted": deleted}

    def relabel(
        self,
        column: str,
        expression: str | None = None,
        *,
        data: Importable | None = None,
        key: str = "row_id",
        **reading: Unpack[ReadingOptions],
    ) -> Record:
        """Add or correct a label column, from a SQL expression, or from `data` that has the column and the `key`.

        >>> wdbc.relabel("large", "mean_radius > 15")["labelled"]
        569
        """
        require((expression is None) != (data is None), "Give the labels either as a SQL expression or as a file.")
        if data is not None:
            with self._loading(data, reading) as (session, incoming):
                dataset, matched = labelling.relabel_from(session, self.name, column, incoming, key)
            return _status(dataset) | {"labelled": matched}
        with self._store.write() as session:
            dataset = labelling.relabel(session, self.name, column, str(expression))
        return _status(dataset) | {"labelled": dataset.rows}

    def refresh(self, **running: Unpack[RunOptions]) -> list[Record]:
        """Ask again every question that was ever asked of this dataset, and finish any unfinished job.

        >>> _ = wdbc.tree(), wdbc.delete("row_id = 100")
        >>> wdbc.refresh()[0]["work"]
        'updated'
        """
        with self._store.read() as session:
            asked = records.questions(session, datasets.named(session, self.name).dataset_id)
        done = []
        for one in asked:
            parameters, other = json.loads(one.parameters), one.other_dataset
            record = {"analysis": one.analysis, "parameters": parameters, "work": None, "value": None, "error": None}
            try:
                question = find_question(one.analysis).of(parameters, **running)
                result = Dataset(self._store, one.dataset)._ask(question, other and Dataset(self._store, other))
                record |= {"work": result.work, "value": getattr(result, result.headline)}
            except CrossedgeError as error:  # one question that no longer applies must not stop the rest
                record["error"] = str(error)
            done.append(record)
        return done

    def ask(self, analysis: str, other: Source | None = None, whole: bool = False, **options: object) -> Any:
        """Run an analysis by its command's name. Without `whole`, a stored tree's edges are read only when used.

        >>> wdbc.ask("compare", by="diagnosis").groups
        {'benign': 357, 'malignant': 212}
        """
        return self._ask(find_question(analysis).of(options), other, whole, renames=True)

    def _ask[R: Result](
        self, question: Question[R], other: Source | None = None, whole: bool = False, renames: bool = False
    ) -> R:
        """A new representation replaces a stored one of the same name only if `renames` is true."""
        names = [self.name]
        if other is not None:
            names.append((other if isinstance(other, Dataset) else files.resolve(self._store, other, self.name)).name)
        name = question.name or f"{self.name}_{question.family}" if isinstance(question, RepresentQuestion) else None
        result = runner.answer(self._store, question.of(question.non_defaults(), name=name), names, whole)
        if isinstance(result, Representation) and self._store.is_writable():
            definition = json.dumps(result.space)
            record = RepresentationRecord(str(name), self.name, result.family, result.dimension, definition)
            with self._store.read(light=True) as session:
                held = [one.definition for one in session.find(RepresentationRecord, name=record.name)]
            if not held or (renames and record.definition not in held):
                with self._store.write(light=True) as session:
                    records.keep_representation(session, record)
        return result

    def tree(self, *, k: int = TreeQuestion.k, **common: Unpack[StoredOptions]) -> SpanningTree:
        """Build and store the tree of the rows.

        >>> round(wdbc.tree(exclude="diagnosis", scale="none").total_length, 2)
        19673.11
        """
        return self._ask(TreeQuestion.of(common, k=k), whole=True)

    def graph(
        self,
        *,
        label: str | None = None,
        path: tuple[int, int] | None = None,
        around: int | None = None,
        steps: int = GraphQuestion.steps,
        cut: float | None = None,
        components: int | None = None,
        k: int = GraphQuestion.k,
        show: Names | None = None,
        **common: Unpack[StoredOptions],
    ) -> Graph:
        """Inspect the tree: hubs, paths, neighbourhoods, components, and which classes touch.

        >>> wdbc.graph(label="diagnosis", scale="none").class_edges
        [{'a': 'benign', 'b': 'malignant', 'edges': 49.0}]
        """
        own = {"path": path, "around": around, "steps": steps, "cut": cut, "components": components}
        return self._ask(GraphQuestion.of(common, label=label, k=k, show=show, **own), whole=True)

    def compare(
        self,
        other: Source | None = None,
        *,
        by: str | None = None,
        test: Test = CompareQuestion.test,
        k: int = CompareQuestion.k,
        permutations: int | None = None,
        **common: Unpack[StoredOptions],
    ) -> Comparison:
        """Compare the groups of the column `by`, or this dataset with another, given as a dataset, a name or a file.

        >>> round(wdbc.compare(by="diagnosis").tree_divergence, 3)
        0.895
        """
        return self._ask(CompareQuestion.of(common, by=by, test=test, k=k, permutations=permutations), other)

    def changes(
        self, *, every: str | int | None = None, reference: str | None = None, **common: Unpack[StoredOptions]
    ) -> Changes:
        """Find when the rows changed, in order of `time` or else of `row_id`; with `every`, compare periods too.

        >>> wdbc.changes(features="*_radius", every=200).timeline[1]["rows"]
        200
        """
        return self._ask(ChangesQuestion.of(common, every=every, reference=reference))

    def bayes_error(
        self,
        label: str,
        *,
        loss: LossName | None = None,
        costs: str | Path | Data | None = None,
        predictions: Names | None = None,
        quick: bool = False,
        target: float | None = None,
        **common: Unpack[StoredOptions],
    ) -> BayesError:
        """Bound the least error, or other loss, that any rule can reach.

        >>> wdbc.bayes_error("diagnosis", target=0.05).verdict
        'reachable'
        """
        own = {"loss": loss, "costs": costs, "predictions": predictions, "quick": quick, "target": target}
        return self._ask(BayesQuestion.of(common, label=label, **own))

    def mutual_information(
        self,
        x: Names,
        y: Names,
        *,
        given: Names | None = None,
        proportion: float = MiQuestion.proportion,
        permutations: int = MiQuestion.permutations,
        **common: Unpack[StoredOptions],
    ) -> Information:
        """The HP mutual information of two groups of columns, or what they share beyond `given` ones.

        >>> wdbc.mutual_information("mean_radius", "mean_area", permutations=2).estimate > 0.7
        True
        """
        return self._ask(MiQuestion.of(common, x=x, y=y, given=given, proportion=proportion, permutations=permutations))

    def copula_dependence(
        self,
        *,
        proportion: float = CopulaQuestion.proportion,
        permutations: int = CopulaQuestion.permutations,
        simulations: int | None = None,
        **common: Unpack[StoredOptions],
    ) -> CopulaDependence:
        """The total dependence of the features, from their ranks.

        >>> wdbc.copula_dependence(features="*_radius", simulations=20).pvalue < 0.001
        True
        """
        own = {"proportion": proportion, "permutations": permutations, "simulations": simulations}
        return self._ask(CopulaQuestion.of(common, **own))

    def dependence(
        self,
        *,
        target: str | None = None,
        direct: bool = False,
        proportion: float = DependenceQuestion.proportion,
        permutations: int | None = None,
        alpha: float = DependenceQuestion.alpha,
        **common: Unpack[StoredOptions],
    ) -> Dependence:
        """The HP mutual information of every pair of features, or of each with a target.

        >>> wdbc.dependence(features="mean_*", target="mean_radius").pairs[0]["x"]
        'mean_area'
        """
        own = {
            "target": target,
            "direct": direct,
            "proportion": proportion,
            "permutations": permutations,
            "alpha": alpha,
        }
        return self._ask(DependenceQuestion.of(common, **own))

    def represent(
        self,
        label: str,
        *,
        loss: LabelKind | None = None,
        family: Family = RepresentQuestion.family,
        domain: Source | None = None,
        dimension: int | None = None,
        max_dimension: int | None = None,
        penalty: float | None = None,
        choose: Literal["cv", "bound"] = RepresentQuestion.choose,
        name: str | None = None,
        **common: Unpack[StoredOptions],
    ) -> Representation:
        """Find and store the minimum-probability-of-error representation in a family.

        >>> wdbc.represent("diagnosis", family="lda").name
        'wdbc_lda'
        """
        choice = {"family": family, "dimension": dimension, "max_dimension": max_dimension, "penalty": penalty}
        return self._ask(
            RepresentQuestion.of(common, label=label, name=name, choose=choose, loss=loss, **choice),
            domain,
            renames=True,
        )

    def shift(
        self,
        target: Source,
        label: str | None = None,
        *,
        source_error: float | None = None,
        **common: Unpack[StoredOptions],
    ) -> Shift:
        """Name the columns that have moved in another table, and with a label bound a classifier's error there.

        >>> wdbc.shift(wdbc, features="mean_*").carriers
        []
        """
        return self._ask(ShiftQuestion.of(common, label=label, source_error=source_error), target)

    def fisher(self, parameters: Names, **common: Unpack[StoredOptions]) -> Fisher:
        """The Fisher information about the columns `parameters`, which hold the values that each row was drawn with.

        >>> _ = wdbc.relabel("stage", "(diagnosis = 'malignant')::INT")
        >>> wdbc.fisher("stage", features="mean_texture").settings
        2
        """
        return self._ask(FisherQuestion.of(common, parameters=parameters))

    def suspects(
        self,
        label: str | None = None,
        *,
        other: Source | None = None,
        loss: LabelKind | None = None,
        top: int = SuspectsQuestion.top,
        k: int = SuspectsQuestion.k,
        show: Names | None = None,
        **common: Unpack[StoredOptions],
    ) -> Suspects:
        """The rows whose label held-out rules and their neighbours doubt most; or where the `other` table differs.

        >>> wdbc.suspects("diagnosis").suspects[0]["likelier"]
        'benign'
        """
        return self._ask(SuspectsQuestion.of(common, label=label, loss=loss, top=top, k=k, show=show), other)

    def duplicates(
        self,
        other: Source | None = None,
        *,
        label: str | None = None,
        within: float | None = None,
        show: Names | None = None,
        **common: Unpack[StoredOptions],
    ) -> Duplicates:
        """The exact and near copies among the rows; or the rows of `other` that copy one of them.

        >>> wdbc.duplicates(label="diagnosis").count
        0
        """
        return self._ask(DuplicatesQuestion.of(common, label=label, within=within, show=show), other)

    def report(
        self,
        label: str | None = None,
        output: str | Path = "report.html",
        *,
        other: Source | None = None,
        target: float | None = None,
        loss: LossName | None = None,
        every: str | int | None = None,
        reference: str | None = None,
        **common: Unpack[StoredOptions],
    ) -> Record:
        """Write a self-contained HTML report: on a label, on the drift to the `other`, or on the changes over `time`.

        >>> wdbc.report("diagnosis", "report.html", features="*_radius")["rows"]
        569
        """
        periods = check_report(label, other, common, output, target=target, loss=loss, every=every, reference=reference)
        second = other if other is None or isinstance(other, Dataset) else files.resolve(self._store, other, self.name)
        self.spare(output)
        if periods:
            return write_changes(self._ask(periods), self.name, output)
        if second is not None:
            return write_drift(lambda part: self._ask(part, Dataset(self._store, second.name)), common, output)
        return write_report(
            self._ask, self.name, BayesQuestion.of(common, label=label, target=target, loss=loss), output
        )

    def transform(
        self,
        representation: str | Representation,
        *,
        output: str | Path | None = None,
        keep: Names | None = None,
        where: str | None = None,
    ) -> np.ndarray:
        """Apply a fitted representation to the rows. A missing value counts as its column's centre.

        `output` also writes a .csv or .parquet file of row_id, z0, z1, … and the columns in `keep`.

        >>> wdbc.transform(wdbc.represent("diagnosis", dimension=2)).shape
        (569, 2)
        """
        self.spare(output)
        with selecting(self._store, [self.name], where) as (selection,):
            table, session, fitted = StoredTable(selection), selection.session, representation
            space = fitted.space if isinstance(fitted, Representation) else records.representation(session, fitted)
            (ids, kept), points = table.read(FeatureChooser(table).resolve(keep)), transform(space, table)
        if output:
            others = {name: one.texts() if isinstance(one, Levels) else one for name, one in kept.items()}
            coordinates = {f"z{at}_" if f"z{at}" in others else f"z{at}": axis for at, axis in enumerate(points.T)}
            write_table(output, {"row_id": ids} | coordinates | others)
        return points


def describe(session: Session, dataset: DatasetRecord) -> Record:
    table = StoredTable(Selection(session, dataset))
    has_ids = session.types(table.selection.relation).get("row_id") == "BIGINT"  # another client may have dropped them
    counters = row_counters(table, table.kinds) if has_ids else set()
    notes = {name: "row counter" for name in table.kinds if fold(name) in counters}
    return datasets.describe(session, dataset, notes | table.default_exclusions)


def _status(dataset: DatasetRecord) -> Record:
    return {"name": dataset.name, "rows": dataset.rows, "version": dataset.version}
