"""One HTML page, made of analyses' results: on a label, on the drift between two tables, or on changes over time."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol, Unpack

from crossedge.analyses.base import Question
from crossedge.analyses.bayes import BayesQuestion, LossName
from crossedge.analyses.changes import Changes, ChangesQuestion
from crossedge.analyses.compare import CompareQuestion
from crossedge.analyses.dependence import DependenceQuestion
from crossedge.analyses.differences import moved
from crossedge.analyses.profiles import ProfilesQuestion
from crossedge.analyses.represent import RepresentQuestion
from crossedge.analyses.sketch import SketchQuestion
from crossedge.analyses.suspects import SuspectsQuestion
from crossedge.display import html, plots
from crossedge.errors import InputError, option, require
from crossedge.options import CommonOptions, Record
from crossedge.prepare import Data, MemoryTable, pooling
from crossedge.results import Result
from crossedge.storage.export.tables import replacing
from crossedge.version import __version__

DEPENDENCE_COLUMNS = 30
DEPENDENCE_ROWS, TARGET_ROWS = 5000, 20_000
DRAWN_COLUMNS, REGION_COLUMNS, MIN_REGION_ROWS = 12, 3, 20


class Ask(Protocol):
    def __call__[R: Result](self, question: Question[R], /) -> R: ...


def _picture(draw: "Callable[[plots.Axes], None]") -> str:
    plots.render(plots.figure(draw), stream := io.BytesIO())
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def check_report(
    label: object,
    other: object,
    common: Mapping[str, object],
    output: str | Path,
    *,
    target: float | None,
    loss: str | None,
    **periods: object,
) -> ChangesQuestion | None:
    """Refuse options that make no one page. If the page is of the changes over time, return its question."""
    require(Path(output).suffix.lower() in (".html", ".htm"), f"{output} would hold HTML; end its name in .html.")
    given = [name for name, value in periods.items() if value is not None]
    is_of_time = label is other is None and bool(given or common.get("time") is not None)
    subjects = f"a {option('label')}, a second table, or a {option('time')}"
    require(is_of_time or (label is None) != (other is None), f"Say what to report on: {subjects}.")
    name = option("loss" if loss else "target")
    require(label is not None or target is loss is None, f"{name} is for a report on a label; leave it out.")
    for name in () if is_of_time else given:
        raise InputError(f"{option(name)} is for a report on one table's changes; leave it out.")
    return (
        ChangesQuestion.of({**common, "every": "auto"}, **{name: periods[name] for name in given})
        if is_of_time
        else None
    )


def _write_page(template: str, output: str | Path, summary: str, **values: object) -> Record:
    page = html.render(template, picture=_picture, version=__version__, **values)
    with replacing(output) as temporary:
        size = temporary.write_bytes(page.encode())
    return {"output": str(output), "bytes": size, "summary": summary}


def write_changes(found: Changes, name: str, output: str | Path) -> Record:
    written = _write_page("timeline.html", output, found.summary(), found=found, name=name)
    return written | {key: getattr(found, key) for key in ("count", "points", "rows", "work")}


def write_drift(ask: Ask, common: Mapping[str, object], output: str | Path) -> Record:
    """`ask` answers each part about the two tables."""
    found = ask(CompareQuestion.of(common))
    common = {**common, "refit": None}
    leading = [one["column"] for one in found.columns[:DRAWN_COLUMNS]] or found.features[:DRAWN_COLUMNS]
    parts = {"comparison": found, "profiles": ask(ProfilesQuestion.of(common, drawn=leading)), "regions": []}
    if found.verdict == "differ" and found.rows >= MIN_REGION_ROWS:
        # Among all the columns, those that haven't moved would blur the regions.
        names = [one["column"] for one in moved(found.columns)[:REGION_COLUMNS]]
        is_plain = names and not (common.get("representation") or common.get("metric"))
        parts["regions"] = ask(SuspectsQuestion.of(common, top=1, **({"features": names} if is_plain else {}))).regions
    written = _write_page("drift.html", output, found.summary(), moved=moved(found.columns), **parts)
    return written | {key: getattr(found, key) for key in ("verdict", "pvalue", "divergence", "rows", "work")}


def write_report(ask: Ask, name: str, question: BayesQuestion, output: str | Path) -> Record:
    """`ask` answers each part, so that a stored dataset's report is made of stored results."""
    bayes, label, skipped = ask(question), question.label, {}
    common = {
        key: value for key, value in question.non_defaults().items() if key not in ("label", "loss", "target", "refit")
    }

    parts: dict[str, Result | None] = {"comparison": None}

    def add(part: str, kind: type[Question[Result]], **own: object) -> None:
        try:
            parts[part] = ask(kind.of(common, **own))
        except InputError as error:  # the options, or the size of the table, don't allow this part
            parts[part], skipped[part] = None, str(error)

    kind = question.loss and ("squared" if question.loss == "squared" else "error")
    rows = DEPENDENCE_ROWS if bayes.rows > DEPENDENCE_ROWS else question.sample
    max_rows = TARGET_ROWS if bayes.rows > TARGET_ROWS else question.sample
    spread = bayes.features[:: -(-len(bayes.features) // DEPENDENCE_COLUMNS)]
    if len(bayes.classes) == 2:
        add("comparison", CompareQuestion, by=label)
    add("columns", DependenceQuestion, target=label, features=bayes.features, exclude=None, sample=max_rows)
    add("sketch", SketchQuestion, label=label, loss=kind)
    add("representation", RepresentQuestion, label=label, loss=kind)
    add("suspects", SuspectsQuestion, label=label, loss=kind)
    add("dependence", DependenceQuestion, features=spread, exclude=None, sample=rows)
    values = {"name": name, "label": label, "skipped": skipped}
    written = _write_page("report.html", output, bayes.summary(), bayes=bayes, **parts, **values)
    return written | {
        key: getattr(bayes, key) for key in ("lower", "upper", "rows", "dropped_rows", "features", "work")
    }


def report(
    X: Data,
    y: Data | None = None,
    output: str | Path = "report.html",
    *,
    other: Data | None = None,
    target: float | None = None,
    loss: LossName | None = None,
    every: str | int | None = None,
    reference: Data | None = None,
    **common: Unpack[CommonOptions],
) -> Record:
    """Write a self-contained HTML report: on the labels `y`, the drift to the `other` table, or changes in `time`.

    >>> from sklearn.datasets import load_iris
    >>> report(*load_iris(return_X_y=True), "report.html")["rows"]
    150
    """
    if periods := check_report(y, other, common, output, target=target, loss=loss, every=every, reference=reference):
        return write_changes(periods.ask(MemoryTable(X)), "the table", output)
    if y is None:
        return write_drift(lambda part: part.ask(pooling.one_or_two(X, other)), common, output)
    table, label = MemoryTable(X).labelled(y)
    question = BayesQuestion.of(common, label=label, target=target, loss=loss)
    kept: dict[str, list[float]] = {}
    return write_report(lambda part: part.ask(table, kept), "the table", question, output)
