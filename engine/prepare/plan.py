"""A plan: which columns a question uses, and how they become points. Making one reads little of the table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from crossedge.errors import find_name, option, require
from crossedge.options import Common, Names
from crossedge.prepare.features import FeatureChooser
from crossedge.prepare.keys import is_named_like_a_key
from crossedge.prepare.space import Space, SpaceSpec
from crossedge.prepare.times import TimeKind

#: Part of every stored key. Raise it whenever the same table and options would give other rows or points.
PREPARATION_VERSION = 4


@dataclass(frozen=True, kw_only=True)
class Plan:
    spec: SpaceSpec
    left_out: dict[str, str]
    numeric: set[str]  # the features that are numbers, even if they are stored as text
    times: set[str]  # those of them that are stored as dates, times or durations
    shown: Sequence[str]  # columns to show beside the rows that the result lists
    required_labels: Sequence[str]  # a row that lacks one is dropped
    optional_labels: Sequence[str]
    group: str | None  # the column of subjects, whether it was named or found
    time: str | None
    time_kind: TimeKind = "numbers"  # known once that column is read
    drops_clocks: bool  # whether columns that only restate the time are left out
    checks_units: bool  # whether to look for rows that belong together
    key_names: Sequence[str]  # columns that may name subjects, by their own names or by their many levels
    takes_batches: bool = False  # whether a small second table may be placed in the first one's own scale
    is_unsure: bool = False  # that the `group` which was found names subjects
    sample: int | None
    seed: int
    layers: int  # the k of the tree that the analysis needs, or 0
    min_rows: int
    feature_groups: Sequence[list[str]]  # such as the x and y columns of `mi`; empty for most analyses
    named: Collection[str]  # the features that the user asked for, or that a representation needs

    def without(self, name: str, reason: str) -> Plan:
        """With a feature left out, unless it was asked for or is the last."""
        features = [other for other in self.spec.features if other != name]
        if name in self.named or name not in self.spec.features or not features:
            return self
        groups = [[other for other in group if other != name] for group in self.feature_groups]
        spec, left_out = self.spec._replace(features=features), self.left_out | {name: reason}
        return replace(self, spec=spec, left_out=left_out, feature_groups=groups)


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
    named: Sequence[str] = (),
) -> Plan:
    """The features are the `feature_groups` if there are any, and otherwise as the options say."""
    kinds, fitted = chooser.table.kinds, None
    required, optional = ([find_name(name, kinds, "column") for name in some] for some in (labels, optional_labels))
    group, time = chooser.unit_columns(options)
    if time:
        cause = f"Column {time!r} holds neither numbers nor times"
        fix = f"one that does, or SQL that reads it, such as \"strptime({time}, '%Y-%m')\""
        require(chooser.is_numeric(time) or chooser.is_time(time), f"{cause}; give {option('time')} {fix}.")
    require(group not in required, f"Column {group!r} is the label; give {option('group')} another.")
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
        given = fitted.features if fitted else options.features
        features, left_out = chooser.choose(given, options.exclude, required + optional, [group, time])
    checks_units = options.counts_units and not (options.independent or group or time)
    unused = [name for name, why in (left_out or {}).items() if why in ("identifier", "too many rare levels")]
    keys = [name for name, kind in kinds.items() if kind in ("number", "text") and is_named_like_a_key(name)] + unused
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
        group=group,
        time=time,
        drops_clocks=options.is_about_time,
        checks_units=checks_units,
        key_names=[name for name in dict.fromkeys(keys) if name not in required + optional and checks_units],
        sample=options.sample,
        seed=options.seed,
        layers=layers,
        min_rows=min_rows,
        feature_groups=feature_groups,
        named=named if options.features is None and not fitted else features,
    )
