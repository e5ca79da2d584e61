"""Figures and reports show the result's own numbers."""

import base64
import html
import io
import re

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.datasets import load_iris

import crossedge
from crossedge.analyses.sketch import SketchQuestion
from crossedge.prepare.table import MemoryTable

X, Y = load_iris(return_X_y=True)


def bars(result):
    axes = result.plot().axes[0]
    return {label.get_text(): bar.get_width() for label, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)}


def lines(result, at=0):
    return [line.get_xydata() for line in result.plot().axes[at].lines]


def test_a_trees_histogram_holds_every_edge():
    found = crossedge.tree(X)
    patches = found.plot().axes[0].patches
    assert sum(bar.get_height() for bar in patches) == 149
    assert patches[-1].get_x() + patches[-1].get_width() == pytest.approx(found.lengths[-1])


def test_a_comparison_shows_its_interval_or_its_pairs():
    found = crossedge.compare(X[50:100], X[100:])
    interval, estimate = lines(found)
    assert (interval[:, 0].tolist(), estimate[0, 0]) == (found.interval, found.divergence)
    found = crossedge.compare(X, by=Y)
    assert next(iter(bars(found).items())) == ("1 – 2", found.pairs[2]["divergence"])


def test_bayes_shows_its_curve_or_its_overlap():
    found = crossedge.bayes_error(X, Y)
    assert lines(found)[0].tolist() == [[point["rows"], point["error"]] for point in found.curve]
    band = found.plot().axes[0].patches[0]
    assert (band.get_y(), band.get_y() + band.get_height()) == pytest.approx((found.lower, found.upper))
    quick = crossedge.bayes_error(X, Y, quick=True)
    assert quick.plot().axes[0].images[0].get_array()[1, 2] == quick.overlap[1][2] > 0


def test_information_shows_its_replicates():
    found = crossedge.mutual_information(X[:, 2], X[:, 3], permutations=4)
    assert lines(found)[0][:, 1].tolist() == found.replicates


def test_dependence_shows_its_tree_or_its_ranking():
    found = crossedge.dependence(X, permutations=2)
    names, strengths = zip(*(one.get_text().partition("  ")[::2] for one in found.plot().axes[0].texts), strict=True)
    assert sorted(names) == found.features and sorted(strengths)[1:] == sorted(
        f"{one['estimate']:.2f}" for one in found.tree
    )
    found = crossedge.dependence(X, target=Y, permutations=2)
    assert bars(found) == {pair["x"]: pair["estimate"] for pair in found.pairs}


def test_a_representation_shows_its_curves_and_its_choice():
    found = crossedge.represent(X, Y)
    errors, chosen = lines(found)
    assert errors[:, 1].tolist() == [point["cv_error"] for point in found.curve]
    assert chosen.tolist() == [[found.dimension, found.cv_error]]
    assert lines(found, 1)[0][:, 1].tolist() == [point["information"] for point in found.curve]


def test_shift_suspects_and_fisher_show_their_tables(rng):
    found = crossedge.shift(X[50:100], None, X[100:])
    assert bars(found) == {one["column"]: one["divergence"] for one in found.columns}
    found = crossedge.suspects(X, Y)
    assert list(bars(found).values()) == [one["score"] for one in found.suspects] != []
    theta = np.repeat([0, 0.5, 1], 200)
    found = crossedge.fisher(rng.normal(theta), theta)
    assert lines(found)[0].tolist() == [[pair["fitted"], pair["measured"]] for pair in found.pairs]


def test_a_sketch_marks_the_cross_edges():
    table, label = MemoryTable(X).labelled(Y)
    plain, marked, *dots = SketchQuestion(label=label).ask(table).plot().axes[0].collections
    assert len(marked.get_segments()) == 149 - len(plain.get_segments()) == crossedge.compare(X, by=Y).cross_edges
    assert [len(one.get_offsets()) for one in dots] == [50] * 3


def test_a_report_on_arrays_holds_the_answers(tmp_path):
    found, page = crossedge.report(X, Y, tmp_path / "r.html", target=0.3), (tmp_path / "r.html").read_text("utf-8")
    bayes = crossedge.bayes_error(X, Y, target=0.3)
    assert (found["lower"], found["upper"], found["bytes"]) == (bayes.lower, bayes.upper, len(page.encode()))
    for part in bayes, crossedge.represent(X, Y), crossedge.suspects(X, Y), crossedge.dependence(X):
        assert part.summary() in html.unescape(page)
    pictures = [imread(io.BytesIO(base64.b64decode(one))) for one in re.findall(r'base64,([^"]+)"', page)]
    assert len(pictures) == 6 and all(picture.std() > 0.03 for picture in pictures)
    with pytest.raises(crossedge.InputError, match=r"\.html"):
        crossedge.report(X, Y, tmp_path / "r.csv")
