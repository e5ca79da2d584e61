"""MPE-SR as a scikit-learn transformer."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from crossedge.errors import find_name, require
from crossedge.representation import maps
from crossedge.representation.families import FAMILIES, Problem
from crossedge.representation.selection import select
from crossedge.statistics.draws import shuffled


class MinimumErrorRepresentation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Standardise the columns, and keep the representation with the least cross-validated error.

    The options are those of `crossedge.represent`. Fitting sets `family_`, `dimension_`, `cv_error_` and `curve_`.
    """

    def __init__(
        self,
        family: str = "linear",
        *,
        dimension: int | None = None,
        max_dimension: int | None = None,
        penalty: float | None = None,
        seed: int = 0,
    ) -> None:
        self.family, self.dimension, self.max_dimension = family, dimension, max_dimension
        self.penalty, self.seed = penalty, seed

    def fit(self, X: Any, y: Any) -> "MinimumErrorRepresentation":
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=4)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        require(len(self.classes_) > 1, "y holds one class; give at least two.")
        order = shuffled(X, self.seed, labels)
        self.scaler_ = StandardScaler().set_output(transform="default").fit(X[order])
        problem = Problem(self.scaler_.transform(X[order]), labels[order], len(self.classes_), self.max_dimension)
        family = find_name(self.family, [*FAMILIES, "all"], "family")
        member, point, self.curve_ = select(family, problem, self.penalty, self.dimension, self.seed)
        self.map_, self.family_, self.cv_error_ = member.fitted, point["family"], point["cv_error"]
        self.dimension_ = self._n_features_out = member.cost
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return maps.apply(self.map_, self.scaler_.transform(validate_data(self, X, dtype=np.float64, reset=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
