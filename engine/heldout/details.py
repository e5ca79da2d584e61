"""What narrow bins of one column add to wide ones, as with a cycle or a code. Other rules have the rest."""

import numpy as np
from scipy.ndimage import convolve1d

CODES = 256


def details(narrow: np.ndarray, wide: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """2 × codes × targets: each narrow bin's effect by itself, and with its neighbours. All 0 if it is noise."""
    rest = residuals - (_totals(wide, residuals) / np.bincount(wide, minlength=CODES).clip(min=1)[:, None])[wide]
    totals, sizes, free = (
        _totals(narrow, rest),
        np.bincount(narrow, minlength=CODES)[:, None],
        max(1, rest.shape[1] - 1),
    )
    bins = np.count_nonzero(sizes) - np.count_nonzero(np.bincount(wide))
    excess = np.sum(totals**2 / sizes.clip(min=1)) / (np.mean(rest**2) * rest.shape[1] + 1e-9) / max(1, bins) - 1
    if bins < 1 or excess < 4 * (2 / bins / free) ** 0.5:
        return np.zeros((2, *totals.shape))
    prior = sizes[sizes > 0].mean() / excess  # rows' worth of shrinkage, by the share of the variation that is noise
    near, around = (convolve1d(one.astype(np.float64), [0.5, 1, 0.5], axis=0) for one in (totals, sizes))
    return np.array([totals / (sizes + prior), near / (around + prior)])


def _totals(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(codes, line, CODES) for line in values.T]).T
