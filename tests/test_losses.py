"""The held-out evidence, the losses of `bayes`, and what `suspects` and `represent` make of them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_softmax

from crossedge import InputError, bayes_error, report, represent, suspects
from crossedge.heldout import boosting, evidence, linear, network
from crossedge.heldout.curve import fit_curve
from crossedge.heldout.losses import auc, upper_limit
from crossedge.prepare.costs import cost_matrix, read_costs
from crossedge.prepare.targets import is_continuous
from crossedge.statistics.units import Units


def rare(rows=2500, share=0.08, seed=0):
    """The classes are unit normals 2 apart."""
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    return rng.normal(size=(rows, 3)) + np.outer(y, [2, 0, 0]), y


def houses(rows=1200):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["area", "age", "noise"]).assign(
        town=rng.choice([*"ab"], rows)
    )
    return frame.assign(
        price=1000 + 30 * frame.area - 20 * frame.age + 40 * (frame.town == "a") + rng.normal(0, 10, rows)
    )


def test_boosted_trees_learn_sets_of_levels_and_nulls(rng):
    X = np.column_stack([rng.integers(30, size=3000), rng.normal(size=3000)])
    X[rng.random(3000) < 0.2, 1] = np.nan
    y = ((X[:, 0] % 3 == 0) ^ (np.isnan(X[:, 1]) | (X[:, 1] > 1))).astype(int)
    table, rows = boosting.binned(X, [True, False], 100), np.arange(3000)
    (scores,) = boosting.boost(table, np.eye(2, dtype=np.float32)[y], rows[:2000], rows[2000:], 5, [40], 0)
    assert np.mean(scores.argmax(axis=1) != y[2000:]) < 0.01


def test_forward_selection_is_that_of_least_squares(rng):
    X = rng.normal(size=(3000, 8)) @ rng.normal(size=(8, 8)) + rng.normal(size=(3000, 8))
    y, chosen = X @ rng.normal(size=8) + rng.normal(size=3000), []
    while len(chosen) < 5:
        rest = [at for at in range(8) if at not in chosen]
        chosen.append(min(rest, key=lambda at: np.linalg.lstsq(np.c_[X[:, [*chosen, at]], y * 0 + 1], y)[1][0]))
    assert linear.forward(X, y[:, None], 5, np.arange(8))[0] == chosen


def test_the_limit_the_auc_and_the_curve_have_their_closed_forms(rng):
    from sklearn.metrics import roc_auc_score

    wrong = 1.0 * (np.arange(200) < 17)
    wilson = stats.binomtest(17, 200).proportion_ci(0.9, "wilson").high
    assert upper_limit(wrong, np.inf, Units(200), stats.norm.ppf(0.95)) == pytest.approx(wilson)
    assert auc(scores := rng.integers(5, size=200), wrong) == pytest.approx(roc_auc_score(wrong, scores))
    risks = np.outer(0.2 + 10 / np.array([200, 800, 3200]), np.ones(4000))
    curve = fit_curve(risks, Units(4000), True, True)
    assert curve.least < 0.2 and curve.risk * curve.after(np.inf) == pytest.approx(0.2, abs=0.0005)


def test_balanced_error_and_costs_hold_their_truths_and_share_the_evidence(db, monkeypatch):
    X, y = rare()
    table, searches, search = db.add("t", pd.DataFrame(X).add_prefix("x").assign(y=y)), [], evidence.search
    monkeypatch.setattr(evidence, "search", lambda rows: searches.append(1) or search(rows))
    balanced = table.bayes_error("y", loss="balanced", target=0.85)
    assert 0.08 < balanced.lower < stats.norm.cdf(-1) < balanced.upper < 0.21
    assert balanced.auc == pytest.approx(stats.norm.cdf(2**0.5), abs=0.025)
    assert "if you meant an accuracy of 85.0%, give a target of 0.15." in balanced.summary()
    cut = 1 + np.log(0.92 * 2 / (0.08 * 10)) / 2
    truth = 1 + 0.92 * 2 * stats.norm.sf(cut) + 0.08 * 10 * stats.norm.cdf(cut - 2)
    costly = table.bayes_error("y", costs=[[1, 3], [11, 1]])
    assert 1.2 < costly.lower < truth < costly.upper < 1.5 and costly.lower < costly.estimate < costly.upper
    flagged = table.suspects("y")
    assert flagged.count < 0.3 * y.sum() and len({one["score"] for one in flagged.suspects}) == len(flagged.suspects)
    assert len(searches) == 1 and not any(one["error"] for one in table.refresh())
    assert balanced.to_dict() | {"work": ""} == bayes_error(X, y, loss="balanced", target=0.85).to_dict() | {"work": ""}


@pytest.mark.parametrize(
    "text",
    [
        "true,good,bad\ngood,0,1\nbad,5,0\n",
        "\ufeff;BAD;Good\r\nGood;1,0;\r\n\r\nbad;;5\r\n",
        "class,cost\ngood,1\nbad,5\n",
        "good,1\nbad,5\nother,2\n",
        "predicted,good,bad,\ngood,-,5,\nbad,1,-,\n",
    ],
)
def test_costs_are_read_as_people_save_them(write, text):
    assert cost_matrix(read_costs(write("costs.csv", text)), ["bad", "good"]).tolist() == [[0, 5], [1, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {0: 1}}, "Calling a '1' a '0' has no cost"),
        ({"costs": {0: {1: ""}, 1: 1}}, "has no cost"),
        ({"costs": {0: "1,000", 1: 1}}, "thousands or decimals"),
        ({"costs": 5}, "no table"),
        ({"costs": [[1, 0], [0, 1]]}, "costs less than the right answer"),
        ({"costs": [[0, 1, 1]]}, "must be 2 × 2"),
        ({"costs": "absent.csv"}, "no file absent.csv"),
        ({"costs": {0: 1, 1: 1}, "loss": "balanced"}, "leave out `loss`"),
        ({"target": 85}, "from 0 to 1"),
        ({"predictions": np.full(100, np.nan)}, "no prediction for 100 rows"),
    ],
)
def test_bad_losses_name_the_fix(options, message):
    with pytest.raises(InputError, match=message):
        bayes_error(*rare(100, 0.5), **options)


def test_the_users_own_predictions_count_and_undo_a_lower_end_that_they_beat(rng):
    X = rng.normal(size=(1500, 4))
    chances = expit(2 * X[:, 0] + 6 * np.sin(40 * X[:, 1:].sum(axis=1)))
    y = rng.random(1500) < chances
    alone, helped = bayes_error(X, y), bayes_error(X, y, predictions=1 - chances)
    assert helped.lower <= np.minimum(chances, 1 - chances).mean() < helped.upper < 0.15 < alone.upper
    assert "only if your predictions were held out" in helped.summary() and helped.features == alone.features


def test_repeated_rows_give_a_lower_end_to_a_small_table(rng):
    X = rng.integers(2, size=(380, 2))
    found = bayes_error(X, X[:, 0] ^ (rng.random(380) < 0.25))
    assert 0.15 < found.lower < 0.25 < found.upper and "repeat" in found.lower_evidence


def test_a_continuous_label_gets_a_noise_floor_everywhere(tmp_path):
    frame = houses()
    found = bayes_error(frame, "price")
    assert found.loss == "squared" and 60 < found.lower < 100 < found.upper < 120
    assert found.r2 == pytest.approx(1700 / 1800, abs=0.01) and found.would_help == "columns"
    assert 100 < bayes_error(frame, "price", quick=True).upper < 200
    kept = represent(frame, "price", family="subset")
    assert set(kept.columns) == {"area", "age", "town"} and "R² is 0.94" in kept.summary()
    frame = frame[:300].copy()
    frame.loc[7, "price"] += 90
    frame.loc[9, "price"] *= 1000
    found = suspects(frame, "price")
    assert [one["row_id"] for one in found.suspects[:2]] == [9, 7] and not found.doubt
    report(frame.assign(cents=frame.price * 100), "price", tmp_path / "r.html")
    assert "An R² of" in (page := (tmp_path / "r.html").read_text()) and "gives the label away" in page


def test_a_count_is_classes_with_a_note_unless_the_loss_is_squared(rng, tmp_path):
    X = rng.normal(size=(150, 2))
    y = rng.poisson(np.exp(0.5 * X[:, 0]))
    assert "`loss='squared'`" in suspects(X, y).notes[0] and represent(X, y, loss="squared").loss == "squared"
    assert bayes_error(X[:18], np.arange(18) * 7).loss == "squared"
    report(X, y, tmp_path / "r.html", loss="squared")
    assert "far from what their other columns predict" in (tmp_path / "r.html").read_text()


def test_codes_of_many_classes_are_no_number(rng):
    assert not is_continuous(np.arange(3000) % 100) and not is_continuous(rng.integers(3, 9, 500))
    assert is_continuous(rng.poisson(40, 500)) and is_continuous(rng.normal(size=15))


def test_suspects_finds_flipped_labels_and_counts_them(rng):
    X = rng.normal(size=(1500, 20))
    is_flipped = np.arange(1500) < 75
    found = suspects(X, (X[:, 0] + X[:, 1] > 0) ^ is_flipped, top=50, independent=True)
    assert is_flipped[[one["row_id"] for one in found.suspects]].mean() > 0.9 and 45 < found.wrong_labels < 110
    assert "better than chance" in suspects(X[:200], rng.integers(2, size=200)).summary()


def test_a_subset_has_the_weak_columns_and_no_near_copies(rng):
    y = rng.integers(2, size=800)
    X = rng.normal(size=(800, 60)) + 0.6 * np.outer(y, np.arange(60) < 8)
    X[:, 8:12] = X[:, [0]] + 0.05 * rng.normal(size=(800, 4))
    kept = {int(name[1:]) for name in represent(X, y, family="subset", dimension=8).columns}
    assert kept >= set(range(1, 8)) and len(kept & {0, 8, 9, 10, 11}) == 1
    assert (
        represent(X[:300, 20:30], y[:300], family="subset").summary().startswith("Nothing in the subset family beats")
    )
    bound = represent(X[:, :8], y, choose="bound")
    best = min(bound.curve, key=lambda one: one["bayes_error"] + one["estimation_error"])
    assert bound.dimension == best["dimension"] == 1


@pytest.mark.parametrize("classes", [1, 3, 18])
def test_the_networks_slopes_are_those_of_its_loss(rng, monkeypatch, classes):
    """Beside finite differences of a plain float64 network, at the weights that training starts from."""
    rows, seen = rng.normal(size=(50, 7)), []
    targets = np.eye(classes)[rng.integers(classes, size=50)] if classes > 1 else rng.normal(size=(50, 1))
    train = network._train

    def watched(training, *others):
        before = [layer.astype(float) for layer in training.weights.layers]
        train(training, *others)
        seen.append((before, [layer.copy() for layer in training.slopes.layers], training.batches[0]))

    monkeypatch.setattr(network, "_train", watched)
    network.network(rows, targets, rows[:1], 1, 0, 0)
    layers, slopes, batch = seen[0]

    def loss(layers):
        values = rows[batch]
        for layer in layers:
            sums = values @ layer[:-1] + layer[-1]
            values = sums * expit(sums)
        scores, truth = sums[:, :classes], targets[batch]
        return np.sum(-truth * log_softmax(scores, axis=1) if classes > 1 else (scores - truth) ** 2 / 2) / 50

    for at, slope in enumerate(slopes):
        nudge = 1e-6 * rng.normal(size=slope.shape)
        moved = loss([layer + nudge if number == at else layer for number, layer in enumerate(layers)])
        assert moved - loss(layers) == pytest.approx(np.sum(slope * nudge), rel=0.01)
