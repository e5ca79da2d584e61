import json

import numpy as np
import pytest
from scipy import linalg, stats
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import check_estimator

import crossedge
from crossedge.heldout import gaussian


def two_classes(rows, columns, rng):
    return rng.normal(size=(rows, columns)), np.arange(rows) % 2


def test_lda_spans_scikit_learns_subspace():
    X, y = load_wine(return_X_y=True)
    ours = crossedge.represent(X, y, family="lda", dimension=2).transform(X)
    assert linalg.subspace_angles(ours, LinearDiscriminantAnalysis().fit_transform(X, y)).max() < 1e-8


def test_linear_finds_spread_and_its_curve_never_falls(rng):
    X, y = two_classes(3000, 10, rng)
    X[y == 1, :2] *= 3
    turned = X @ stats.ortho_group.rvs(10, random_state=1)
    found = crossedge.represent(turned, y)
    assert (
        found.dimension == 2
        and linalg.subspace_angles(found.transform(turned), X[:, :2] - X[:, :2].mean(axis=0)).max() < 0.15
    )
    assert found.information == pytest.approx(np.log(5 / 3), abs=0.06)  # ½ log 5 − ¼ log 9 for each axis
    for name in "information", "estimation_error":
        assert (np.diff([point[name] for point in found.curve]) >= -1e-9).all()
    assert crossedge.represent(turned, y, penalty=1).dimension == 1


def test_error_peaks_on_a_small_sample(rng):
    X, y = two_classes(80, 25, rng)
    X[y == 1, 0] += 3
    errors = [point["cv_error"] for point in crossedge.represent(X, y).curve]
    assert errors[-1] > min(errors) + 0.03


def test_subset_and_quantizer_find_a_checkerboard(rng):
    X = rng.random((1500, 8))
    y = (X[:, [2, 5]] * 3).astype(int).sum(axis=1) % 2
    assert sorted(crossedge.represent(X, y, family="subset", max_dimension=4).columns) == ["x2", "x5"]
    cells = crossedge.represent(X[:, [2, 5]], y, family="quantizer")
    assert (
        cells.dimension <= 16
        and cells.cv_error < 0.03
        and cells.information == pytest.approx(stats.entropy(np.bincount(y)), abs=0.03)
    )
    assert (cells.transform(X[:, [2, 5]]).sum(axis=1) == 1).all()
    assert crossedge.represent(X, y, family="all", max_dimension=3).family == "subset"


@pytest.mark.parametrize("family", ["linear", "lda", "subset", "quantizer"])
def test_degenerate_data(family, rng):
    X, y = two_classes(31, 60, rng)
    X[:, 0], X[:, 1], y[0] = 5, X[:, 2], 2
    X[y == 1, 3:12] += 4
    found = crossedge.represent(X, y, family=family, max_dimension=4)
    assert found.cv_error < 0.3 and np.isfinite(found.transform(X)).all()
    assert crossedge.represent(np.ones((20, 2)), np.arange(20) % 2, family=family).cv_error >= 0.4


def test_it_is_a_scikit_learn_transformer():
    results = check_estimator(crossedge.MinimumErrorRepresentation(max_dimension=3), on_skip=None)
    assert len(results) > 30


def test_a_stored_representation_is_plain_numbers_and_a_space(db):
    X, y = load_iris(return_X_y=True)
    data = db.add("iris", {f"x{at}": column for at, column in enumerate(X.T)} | {"y": y})
    found = data.represent("y", family="lda", dimension=2)
    assert json.loads(db.sql("FROM representations")[0]["definition"])["map"]["kind"] == "linear"
    assert np.array_equal(data.transform("iris_lda"), found.transform(X))
    assert (
        data.tree(representation="iris_lda", exclude=None).total_length
        == crossedge.emst(found.transform(X)).total_length
    )
    assert "fitted to 'y'" in data.compare(by="y", representation=found).notes[0]


def test_interval_holds_where_the_plug_in_bound_fails(rng):
    X, y = two_classes(4000, 64, rng)
    X[y == 1, 0] += 2.56
    found = crossedge.bayes_error(X @ stats.ortho_group.rvs(64, random_state=0), y, target=0.02)
    assert 0.03 < found.lower <= 0.1003 <= found.upper < 0.13 < found.hp_lower
    assert found.verdict == "unlikely" and [point["rows"] for point in found.curve] == [200, 800, 3200]


def test_lower_end_falls_when_a_pattern_could_hide(rng):
    X = rng.normal(size=(1000, 20))
    parity = crossedge.bayes_error(X, X[:, :5].prod(axis=1) > 0)
    assert parity.lower == 0 and parity.upper == pytest.approx(0.5, abs=0.03)


def test_interval_ignores_row_order(wdbc):
    found = crossedge.bayes_error(wdbc, "diagnosis", target=0.05)
    assert found == crossedge.bayes_error(wdbc.sample(frac=1, random_state=0), "diagnosis", target=0.05)
    assert found.lower <= 0.021 <= found.upper and found.verdict == "reachable"


def test_gaussian_bounds_equal_closed_forms(rng):
    X, y = two_classes(100_000, 3, rng)
    X[y == 1, 0] += 2.56
    expected = {"bhattacharyya": 0.2204, "chernoff": 0.2204, "mahalanobis": 0.5 / (1 + 2.56**2 / 4)}
    assert gaussian.classical_bounds(gaussian.Model(X, y)) == pytest.approx(expected, abs=0.003)


def test_shift_bound_holds_and_names_the_column(rng):
    source, target = rng.normal(size=(800, 4)), rng.normal([0, 0.8, 0, 0], size=(800, 4))
    labels = [(rows[:, 0] + np.maximum(rows[:, 1], 0) ** 2 > 0.5).astype(int) for rows in (source, target)]
    errors = [np.mean((rows[:, 0] > 0.3) != y) for rows, y in zip((source, target), labels, strict=True)]
    found = crossedge.shift(source, labels[0], target, source_error=errors[0])
    assert errors[0] < errors[1] <= found.bound < 1 and found.total_variation >= 2 * stats.norm.cdf(0.4) - 1
    assert found.columns[0]["column"] == found.carriers[0] == "x1" and found.disagreement is None
    same = crossedge.shift(source, labels[0], source, 1 - labels[0], source_error=0)
    assert same.disagreement > 0.6 and same.divergence < 0.01 and not same.carriers


def test_subset_prefers_columns_that_transfer(rng):
    X, y = two_classes(1200, 4, rng)
    X[y == 1, :2] += [3, 2]
    abroad = rng.normal(size=(600, 4)) + np.outer(y[:600], [3, 2, 0, 0]) + [4, 0, 0, 0]
    assert crossedge.represent(X, y, family="subset").columns[0] == "x0"
    chosen = crossedge.represent(X, y, family="subset", domain=abroad).columns
    assert chosen[0] == "x1" and "x0" not in chosen


def test_fisher_information_of_a_gaussian_mean():
    covariance = np.array([[1, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 0.5]])
    found = crossedge.fisher(
        lambda theta, rows, rng: rng.multivariate_normal(theta, covariance, rows), [0, 5, 0], rows=2000
    )
    truth = np.linalg.inv(covariance)
    assert np.linalg.norm(found.information - truth) < 0.15 * np.linalg.norm(truth)
    assert found.cramer_rao == pytest.approx(covariance, abs=0.25)


def test_fisher_information_from_a_table(db, rng):
    rate = np.repeat([8.0, 10.0, 12.0], 10_000)
    data = db.add("counts", {"rate": rate, "count": rng.poisson(rate)})
    assert data.fisher("rate").information[0][0] == pytest.approx(1 / 10, rel=0.15)
    with pytest.raises(crossedge.InputError, match="enough directions"):
        data.fisher("rate", where="rate = 8")


def test_pure_noise_is_not_mistaken_for_a_pattern(rng):
    uppers = [crossedge.bayes_error(*two_classes(200, 5, rng)).upper for _ in range(6)]
    assert np.mean(np.array(uppers) >= 0.5) >= 0.8
