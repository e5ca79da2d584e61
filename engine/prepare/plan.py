"""A plan: which columns a question uses, and how they become points. Making one reads little of the table."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossedge.errors import find_name, require
from crossedge.options import Common, Names
from crossedge.prepare.features import FeatureChooser
from crossedge.prepare.space import Space, SpaceSpec

#: Part of every stored key. Raise it whenever the same table and options would give other rows or points.
PREPARATION_VERSION = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    spec: SpaceSpec
    left_out: dict[str, str]
    numeric: set[str]  # the features that are numbers, even if they are stored as text
    times: set[str]  # those of them that are stored as dates, times or durations
    shown: Sequence[str]  # columns to show beside the rows that the result lists
    required_labels: Sequence[str]  # a row that lacks one is dropped
    optional_labels: Sequence[str]
    sample: int | None
    seed: int
    layers: int  # the k of the tree that the analysis needs, or 0
    min_rows: int
    feature_groups: Sequence[list[str]]  # such as the x and y columns of `mi`; empty for most analyses


def make_plan(
    chooser: FeatureChooser,
    options: Common,
    labels: Sequence[str] = (),
    *,
    optional_labels: Sequence[str] = (),
    layers: int = 0,
    min_rows: int = 4,
    feature_groups: Sequence[list[str]] = (),
    left_out: dict[str, str] | None = None,
    show: Names | None = None,
) -> Plan:
    """The features are the `feature_groups` if there are any, and otherwise as the options say."""
    kinds, fitted = chooser.table.kinds, None
    required, optional = ([find_name(name, kinds, "column") for name in some] for some in (labels, optional_labels))
    if isinstance(options.representation, dict):
        fitted = Space(**options.representation).spelled_as(kinds)
        agrees = options.features is options.exclude is options.scale is None
        agrees = agrees and options.metric in ("euclidean", fitted.metric)
        require(agrees, "A representation fixes the features, scale and metric; leave those options out.")
    else:
        require(not options.representation, "Without a database, give the result of `represent` as the representation.")
    if feature_groups:
        features = [name for group in feature_groups for name in group]
    else:
        named = fitted.features if fitted else options.features
        features, left_out = chooser.choose(named, options.exclude, required + optional)
    # A representation that was fitted on complete rows alone has no place for the others.
    missing = "drop" if fitted and fitted.missing != "keep" else options.missing
    times = {name for name in features if not (fitted and name in fitted.levels) and chooser.is_time(name)}
    numeric = {name for name in features if (name not in fitted.levels if fitted else chooser.is_numeric(name))}
    return Plan(
        spec=SpaceSpec(features, options.chosen_scale, options.metric, missing, fitted),
        left_out=left_out or {},
        numeric=numeric | times,
        times=times,
        shown=chooser.resolve(show),
        required_labels=required,
        optional_labels=optional,
        sample=options.sample,
        seed=options.seed,
        layers=layers,
        min_rows=min_rows,
        feature_groups=feature_groups,
    )
