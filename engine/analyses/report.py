"""One HTML page on a label, made of the results of several analyses."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, Unpack

from crossedge.analyses.base import Question, R
from crossedge.analyses.bayes import BayesQuestion
from crossedge.analyses.compare import CompareQuestion
from crossedge.analyses.dependence import DependenceQuestion
from crossedge.analyses.represent import RepresentQuestion
from crossedge.analyses.sketch import SketchQuestion
from crossedge.analyses.suspects import SuspectsQuestion
from crossedge.display import html, plots
from crossedge.errors import InputError, require
from crossedge.options import CommonOptions, Record
from crossedge.prepare import Data, MemoryTable
from crossedge.results import Result
from crossedge.storage.export.tables import replacing
from crossedge.version import __version__

DEPENDENCE_COLUMNS = 30
DEPENDENCE_ROWS = 5000


class Ask(Protocol):
    def __call__(self, question: Question[R], /) -> R: ...


def _picture(draw: Callable[["plots.Axes"], None]) -> str:
    plots.render(plots.figure(draw), stream := io.BytesIO())
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def write_report(ask: Ask, name: str, question: BayesQuestion, output: str | Path) -> Record:
    """`ask` answers each part, so that a stored dataset's report is made of stored results."""
    require(Path(output).suffix.lower() in (".html", ".htm"), f"{output} would hold HTML; end its name in .html.")
    bayes, label, skipped = ask(question), question.label, {}
    common = {key: value for key, value in question.given().items() if key not in ("label", "quick", "target", "refit")}

    def section(kind: type[Question[R]], **own: object) -> R | None:
        try:
            return ask(kind.of(common, **own))
        except InputError as error:  # the options, or the size of the table, don't allow this part
            skipped[kind.analysis] = str(error)
            return None

    rows = DEPENDENCE_ROWS if bayes.rows > DEPENDENCE_ROWS else question.sample
    spread = bayes.features[:: -(-len(bayes.features) // DEPENDENCE_COLUMNS)]
    parts: dict[str, Result | None] = {
        "comparison": section(CompareQuestion, by=label) if len(bayes.classes) == 2 else None,
        "sketch": section(SketchQuestion, label=label),
        "representation": section(RepresentQuestion, label=label),
        "suspects": section(SuspectsQuestion, label=label),
        "dependence": section(DependenceQuestion, features=spread, exclude=None, sample=rows, permutations=5),
    }
    baseline = 1 - max(bayes.classes.values()) / bayes.rows
    values = {"name": name, "label": label, "version": __version__, "baseline": baseline, "skipped": skipped}
    page = html.render("report.html", bayes=bayes, picture=_picture, **parts, **values)
    with replacing(output) as temporary:
        size = temporary.write_bytes(page.encode())
    fields = {key: getattr(bayes, key) for key in ("lower", "upper", "rows", "dropped_rows", "features", "work")}
    return {"output": str(output), "bytes": size, "summary": bayes.summary()} | fields


def report(
    X: Data, y: Data, output: str | Path, *, target: float | None = None, **common: Unpack[CommonOptions]
) -> Record:
    """Write a self-contained HTML report on the labels.

    >>> from sklearn.datasets import load_iris
    >>> report(*load_iris(return_X_y=True), "report.html")["rows"]
    150
    """
    table, label = MemoryTable(X).labelled(y)
    question = BayesQuestion.of(common, label=label, target=target)
    return write_report(lambda part: part.ask(table), "the table", question, output)
