"""A small neural network, which learns to ignore the columns that don't help. scikit-learn's has no such penalty.

Its steps are so small that NumPy would spend most of them on calls, holding the GIL. So the whole loop is a kernel.
"""

import math
from typing import NamedTuple

import numpy as np

from crossedge.trees.compiled import U, inlined, kernel
from crossedge.trees.lanes import WIDTH, aligned, fused, load, spread, store, summed

HIDDEN, BATCH, RATE, DECAY = 64, 128, 0.025, 0.12
STOPS = (0.15, 0.4, 1.0)  # shares of the steps, after which the test rows are scored
F = np.float32  # a constant that isn't would turn a kernel's arithmetic into float64

Layers = tuple[np.ndarray, ...]


class Weights(NamedTuple):
    """One number for each weight, seen in two ways."""

    flat: np.ndarray
    layers: Layers  # inputs and a bias × outputs, which are padded to whole vectors

    @classmethod
    def zeros(cls, shapes: list[tuple[int, int]]) -> Weights:
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        flat = aligned(ends[-1], F)
        flat[:] = 0
        return cls(flat, tuple(map(np.reshape, np.split(flat, ends[:-1]), shapes, strict=True)))


class Batch(NamedTuple):
    """Working memory, with a row for each row of a batch."""

    inputs: Layers  # the last column is 1
    outputs: Layers  # the scores, or a hidden layer's derivatives; going back, these become the errors
    passed: np.ndarray  # the errors that a layer passes back
    turned: np.ndarray  # its weights, transposed


class Training(NamedTuple):
    weights: Weights
    means: Weights  # over the recent steps
    slopes: Weights
    moments: np.ndarray  # Adam's first and second
    batches: np.ndarray  # the rows of each step
    penalty: float


def network(
    train: np.ndarray, targets: np.ndarray, test: np.ndarray, steps: int, sparsity: float, seed: int
) -> list[np.ndarray]:
    """Two hidden layers of SiLUs, trained by Adam. The scores are those of a running mean of the weights."""
    train, targets, test = (np.require(one, F, ["C", "W"]) for one in (train, targets, test))
    rng, classes, size = np.random.default_rng(seed), targets.shape[1], min(BATCH, len(train))
    hidden, padded = HIDDEN * (2 if classes > 8 and len(train) > 2000 else 1), -(-classes // WIDTH) * WIDTH
    shapes = [(train.shape[1] + 1, hidden), (hidden + 1, hidden), (hidden + 1, padded)]
    weights, means, slopes = (Weights.zeros(shapes) for _ in range(3))
    for layer, outputs, scale in zip(weights.layers, (hidden, hidden, classes), (0.5, 1, 1), strict=True):
        layer[:-1, :outputs] = rng.standard_normal((len(layer) - 1, outputs)) * scale / (len(layer) - 1) ** 0.5
    weights.layers[-1][-1, :classes] = np.log(targets.mean(axis=0) + 1e-4) if classes > 1 else 0
    batches, penalty = rng.integers(len(train), size=(steps, size)), sparsity * (1000 / len(train)) ** 0.5
    training = Training(weights, means, slopes, np.zeros((2, len(weights.flat)), F), batches, penalty)
    batch = Batch(
        tuple(np.ones((size, inputs), F) for inputs, _ in shapes),
        Weights.zeros([(size, outputs) for _, outputs in shapes]).layers,
        *Weights.zeros([(size, hidden), (max(hidden, padded), hidden)]).layers,
    )
    stops, found = [math.ceil(share * steps) for share in STOPS], np.empty((len(STOPS), len(test), classes), F)
    for start, stop, scores in zip([0, *stops], stops, found, strict=False):
        _train(training, batch, train, targets, start, stop)
        _score(means.layers, batch, test, scores)
    return list(found)


@kernel
def _train(training: Training, batch: Batch, rows: np.ndarray, targets: np.ndarray, start: int, stop: int) -> None:
    layers = training.weights.layers
    for step in range(start, stop):
        for at, row in enumerate(training.batches[step]):
            _copy(rows[row], batch.inputs[0][at])
        _forward(layers, batch)
        for at, row in enumerate(training.batches[step]):
            _to_errors(batch.outputs[2][at], targets[row], F(1 / training.batches.shape[1]))
        for at in range(2, -1, -1):
            _product(batch.inputs[at].T, batch.outputs[at], training.slopes.layers[at])
            if at:
                _pass_back(layers[at], batch.outputs[at], batch, batch.outputs[at - 1])
        _descend(training, step + 1, len(training.batches))


@kernel
def _score(layers: Layers, batch: Batch, rows: np.ndarray, scores: np.ndarray) -> None:
    size = len(batch.passed)
    for first in range(0, len(rows), size):
        for at in range(min(size, len(rows) - first)):
            _copy(rows[first + at], batch.inputs[0][at])
        _forward(layers, batch)
        for at in range(min(size, len(rows) - first)):
            _copy(batch.outputs[2][at, : scores.shape[1]], scores[first + at])


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@inlined
def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right, six rows by one vector at a time, which fills AVX2's registers."""
    last, width = len(out) - 1, out.shape[1]
    for top in range(0, len(out), 6):
        r0, r1, r2 = U(top), U(min(top + 1, last)), U(min(top + 2, last))
        r3, r4, r5 = U(min(top + 3, last)), U(min(top + 4, last)), U(min(top + 5, last))
        for column in range(0, width, WIDTH):
            a = b = c = d = e = f = spread(F(0))
            for at in range(left.shape[1]):
                line = load(right, at * width + column)
                a, b, c = fused(line, left[r0, at], a), fused(line, left[r1, at], b), fused(line, left[r2, at], c)
                d, e, f = fused(line, left[r3, at], d), fused(line, left[r4, at], e), fused(line, left[r5, at], f)
            for row, sums in (r0, a), (r1, b), (r2, c), (r3, d), (r4, e), (r5, f):
                store(out, row * width + column, sums)


@inlined
def _sigmoid(value: np.float32) -> np.float32:
    """Within 1e-4, by Lambert's continued fraction for tanh. Unlike `exp`, it is compiled to vector instructions."""
    x = min(max(F(0.5) * value, F(-4.97)), F(4.97))
    square = x * x
    above = x * (F(135135) + square * (F(17325) + square * (F(378) + square)))
    return F(0.5) + F(0.5) * above / (F(135135) + square * (F(62370) + square * (F(3150) + square * F(28))))


@inlined
def _forward(layers: Layers, batch: Batch) -> None:
    for at in range(3):
        _product(batch.inputs[at], layers[at], batch.outputs[at])
        for row in range(len(batch.passed) if at < 2 else 0):
            sums, following = batch.outputs[at][row], batch.inputs[at + 1][row]
            for unit in range(len(sums)):
                gate = _sigmoid(sums[unit])
                following[unit] = value = sums[unit] * gate
                sums[unit] = gate + value * (F(1) - gate)


@inlined
def _to_errors(scores: np.ndarray, targets: np.ndarray, weight: float) -> None:
    """Turn one row's scores into the derivatives of its loss: the log loss, or for a number the squared error."""
    total, top = F(1), scores[0]
    if len(targets) > 1:
        total = F(0)
        for at in range(len(targets)):
            top = max(top, scores[at])
        for at in range(len(targets)):
            scores[at] = np.exp(scores[at] - top)
            total += scores[at]
    for at in range(len(targets)):
        scores[at] = (scores[at] / total - targets[at]) * weight


@inlined
def _pass_back(layer: np.ndarray, errors: np.ndarray, batch: Batch, earlier: np.ndarray) -> None:
    for output in range(layer.shape[1]):
        _copy(layer[:-1, output], batch.turned[output])
    _product(errors, batch.turned, batch.passed)
    for at in range(0, earlier.size, WIDTH):
        store(earlier, at, load(earlier, at) * load(batch.passed, at))


@inlined
def _descend(training: Training, step: int, steps: int) -> None:
    weights, slopes, means, moments = training.weights.flat, training.slopes.flat, training.means.flat, training.moments
    rate = F(RATE * min(1, step / 20, 0.1 + 2 * (1 - step / steps)))
    unbiased, decay = F(1 / (1 - 0.99**step)), F(DECAY * training.penalty)
    first, second = moments[0], moments[1]
    for at in range(len(weights)):
        first[at] += F(0.1) * (slopes[at] - first[at])
        second[at] += F(0.01) * (slopes[at] * slopes[at] - second[at])
        weights[at] -= rate * (first[at] / (np.sqrt(second[at] * unbiased) + F(1e-7)) + decay * weights[at])
    # A group lasso, which sets in slowly and is eased for the columns that have proved useful.
    layer, pull = training.weights.layers[0], rate * training.penalty * min(1, 3 * step / steps)
    for column in range(len(layer) - 1):
        squares, span = spread(F(0)), range(column * layer.shape[1], (column + 1) * layer.shape[1], WIDTH)
        for at in span:
            squares = fused(load(layer, at), load(layer, at), squares)
        norm = np.sqrt(summed(squares)) + 1e-6
        kept = F(max(0, 1 - pull / (norm * (1 + 4 * norm**2))))
        for at in span:
            store(layer, at, load(layer, at) * kept)
    share = F(max(1 / step, min(1, 10 / steps + 0.01)))
    for at in range(len(weights)):
        means[at] += share * (weights[at] - means[at])
