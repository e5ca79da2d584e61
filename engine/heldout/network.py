"""A small neural network, which learns to ignore the columns that don't help. scikit-learn's has no such penalty."""

import math

import numpy as np

from crossedge.heldout.targets import chances_of

WIDTH, BATCH, RATE, DECAY = 64, 128, 0.025, 0.12
STOPS = (0.15, 0.4, 1.0)  # shares of the steps, after which the test rows are scored


def network(
    train: np.ndarray, targets: np.ndarray, test: np.ndarray, steps: int, sparsity: float, seed: int
) -> list[np.ndarray]:
    """Two hidden layers of SiLUs, trained by Adam. The scores are those of a running mean of the weights."""
    rng, width = np.random.default_rng(seed), WIDTH * (2 if targets.shape[1] > 8 and len(train) > 2000 else 1)
    shapes = [(train.shape[1], width), (width,), (width, width), (width,), (width, targets.shape[1]), targets.shape[1:]]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    flat, mean, slope, first, second = np.zeros((5, ends[-1]), np.float32)
    layers, means, slopes = (
        [part.reshape(shape) for part, shape in zip(np.split(one, ends[:-1]), shapes, strict=True)]
        for one in (flat, mean, slope)
    )
    for weights in layers[::2]:
        weights[:] = rng.standard_normal(weights.shape) * (0.5 if weights is layers[0] else 1) / len(weights) ** 0.5
    layers[-1][:] = np.log(targets.mean(axis=0) + 1e-4) if targets.shape[1] > 1 else 0
    stops, found, pull = {math.ceil(share * steps) for share in STOPS}, [], (1000 / len(train)) ** 0.5
    for step, batch in enumerate(rng.integers(len(train), size=(steps, min(BATCH, len(train)))), 1):
        inputs, gates, scores = _forward(layers, train[batch])
        errors = (chances_of(scores) - targets[batch]) / len(batch)
        for at in 2, 1, 0:
            np.matmul(inputs[at].T, errors, out=slopes[2 * at])
            errors.sum(axis=0, out=slopes[2 * at + 1])
            if at:
                errors = errors @ layers[2 * at].T * (gates[at - 1] + inputs[at] * (1 - gates[at - 1]))
        first += 0.1 * (slope - first)
        second += 0.01 * (slope * slope - second)
        rate = RATE * min(1, step / 20, 0.1 + 2 * (1 - step / steps))
        flat -= rate * (first / (np.sqrt(second / (1 - 0.99**step)) + 1e-7) + DECAY * sparsity * pull * flat)
        # A group lasso, which sets in slowly and is eased for the columns that have proved useful.
        norms = np.sqrt(np.einsum("ij,ij->i", layers[0], layers[0])) + 1e-6
        shrink = rate * sparsity * pull * min(1, 3 * step / steps) / (norms * (1 + 4 * norms**2))
        layers[0] *= (1 - shrink).clip(min=0)[:, None]
        mean += max(1 / step, min(1, 10 / steps + 0.01)) * (flat - mean)
        if step in stops:
            found.append(_forward(means, test)[-1])
    return found


def _forward(layers: list[np.ndarray], rows: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Each layer's inputs, the hidden layers' sigmoids, and the scores."""
    inputs, gates = [rows], []
    for at in 0, 2:
        sums = inputs[-1] @ layers[at] + layers[at + 1]
        gates.append(0.5 + 0.5 * np.tanh(0.5 * sums))
        inputs.append(sums * gates[-1])
    return inputs, gates, inputs[-1] @ layers[4] + layers[5]
