"""MPE-SR as a scikit-learn transformer."""

import dataclasses

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from crossedge.analyses.represent import Family, RepresentQuestion, labelled_problem, transform
from crossedge.errors import require
from crossedge.prepare import Data, FeatureChooser, MemoryTable, RowReader, find_units, make_plan, prepare
from crossedge.prepare.targets import Target
from crossedge.representation.selection import select
from crossedge.statistics.draws import shuffled


class MinimumErrorRepresentation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Prepare the columns as every analysis does, and keep the representation with the least cross-validated error.

    A frame may have categories and missing values. The options are those of `crossedge.represent`. Fitting sets
    `family_`, `dimension_`, `cv_error_`, `curve_`, `units_` and `left_out_`.
    """

    def __init__(
        self,
        family: Family = RepresentQuestion.family,
        *,
        dimension: int | None = None,
        max_dimension: int | None = None,
        penalty: float | None = None,
        seed: int = RepresentQuestion.seed,
    ) -> None:
        self.family, self.dimension, self.max_dimension = family, dimension, max_dimension
        self.penalty, self.seed = penalty, seed

    def _table(self, X: Data, reset: bool) -> MemoryTable:
        """scikit-learn checks an array's values, but only a frame's names, since it would refuse its text."""
        if hasattr(X, "columns"):
            return MemoryTable(validate_data(self, X, reset=reset, skip_check_array=True))
        rows = 4 if reset else 1
        return MemoryTable(
            validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=rows
            )
        )

    def fit(self, X: Data, y: Data, groups: Data | None = None) -> MinimumErrorRepresentation:
        """Rows with one value of `groups` are held out together."""
        table, question = self._table(X, reset=True), RepresentQuestion.of(self.get_params(), label="y")
        check_classification_targets(given := column_or_1d(y, warn=True))
        check_consistent_length(X, given)
        self.classes_, labels = np.unique(given, return_inverse=True)
        require(len(self.classes_) > 1, "y holds one class; give at least two.")
        self._columns, (table, label) = list(table.kinds), table.labelled(labels)
        if groups is not None:
            table, group = table.labelled(groups)
            question = dataclasses.replace(question, group=group)
        rows = RowReader(table, make_plan(FeatureChooser(table), question, [label]))
        data = prepare(rows, rows.features())
        order = shuffled(data.space.unscaled(data.columns), self.seed, labels)
        classes, units = Target(labels, list(map(str, self.classes_))), find_units(data, labels)
        problem = labelled_problem(data, order, classes, units)._replace(limit=self.max_dimension)
        member, point, self.curve_, *_ = select(question.family, problem, self.penalty, self.dimension, self.seed)
        self.space_, self.units_ = vars(dataclasses.replace(data.space, map=member.fitted)), units.text
        self.family_, self.cv_error_, self.dimension_ = point["family"], point["cv_error"], member.cost
        self.left_out_, self._n_features_out = data.plan.left_out, len(member.fitted.get("columns", ())) or member.cost
        return self

    def transform(self, X: Data) -> np.ndarray:
        check_is_fitted(self)
        return transform(self.space_, self._table(X, reset=False).renamed(self._columns))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags
