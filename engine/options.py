"""Options, each declared once. Its default, its validation, its flag and its help all come from its dataclass field."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self, TypedDict, Union, get_args, get_origin

from crossedge.errors import find_name, option, require, require_whole

type Record = dict[str, Any]  # plain values by name, as in JSON
Names = str | int | Sequence[str | int]  # columns: a list of names or globs, or one text with commas
Scale = Literal["standard", "robust", "rank", "none"]
Keep = Literal["keep", "drop"]
Metric = Literal["euclidean", "cosine"]


def declare(default: object, text: str, metavar: str | None = None, **details: object) -> Any:
    """An option's field. `default` is REQUIRED if there is none.

    The details are `within`, a number's range; `shown`, the default in words; `flags`, if not the name's own;
    `by_value`, for a column that may be given as an array; and `read`, a function that gives its standard form.
    """
    return dataclasses.field(default=default, metadata={"help": text, "metavar": metavar, **details})


REQUIRED = dataclasses.MISSING


@dataclass(frozen=True, eq=False)
class Values:
    """A column that was given by its values, and not by its name."""

    data: Any


def value_type(field: dataclasses.Field[object]) -> Any:
    """The first of the types that an option takes."""
    return get_args(field.type)[0] if get_origin(field.type) is Union else field.type


def _validated(field: dataclasses.Field[object], value: Any) -> object:
    """The value in its one standard form, so that equal questions have equal keys."""
    kind, name = value_type(field), field.name
    if read := field.metadata.get("read"):
        return read(value)
    if get_origin(kind) is Literal:
        return find_name(value, get_args(kind), name.replace("_", " "))
    if kind is int:
        require_whole(value, name, *field.metadata.get("within", (1, 10**7)))
    elif kind is float:
        low, high = field.metadata.get("within", (0, math.inf))
        limits = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
        is_valid = isinstance(value, numbers.Real) and low <= value <= high
        require(is_valid, f"{option(name)} is {value!r}; give a number {limits}.")
    elif field.metadata["metavar"] == "COLS":  # a frame's columns may be named by numbers
        return list(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)
    elif get_origin(kind) is tuple:
        require(isinstance(value, Sized) and len(value) == 2, f"{option(name)} is {value!r}; give two whole numbers.")
        return tuple(value)
    elif name == "representation" and (hasattr(value, "space") or (isinstance(value, dict) and "fitted" in value)):
        return getattr(value, "space", value)
    elif field.metadata.get("by_value") and not isinstance(value, str | numbers.Integral):
        return value if isinstance(value, Values) else Values(value)
    elif kind is str:
        is_text = isinstance(value, str | numbers.Integral)
        require(is_text, f"{option(name)} is a {type(value).__name__}; give a name or other text.")
    return kind(value)


@dataclass(frozen=True, kw_only=True)
class Options:
    """A set of declared options, which is valid once it exists."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not field.default:
                object.__setattr__(self, field.name, _validated(field, value))

    @classmethod
    def of(cls, common: Mapping[str, object], /, **own: object) -> Self:
        """From a caller's keyword arguments. None stands for the default."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        given: Record = {name: value for name, value in {**common, **own}.items() if value is not None}
        for name in given:
            require(name == find_name(name, fields, "option"), f"Write the option {name!r} in lower case.")
        for name, field in fields.items():
            require(name in given or field.default is not REQUIRED, f"This needs {option(name)}; give it.")
        return cls(**given)

    def non_defaults(self) -> Record:
        """The options that differ from their defaults."""
        return {one.name: value for one in dataclasses.fields(self) if (value := vars(self)[one.name]) != one.default}


class Fitted(Protocol):
    """The result of `represent`."""

    @property
    def space(self) -> Record: ...


@dataclass(frozen=True, kw_only=True)
class Running(Options):
    """How a job runs. These change no result."""

    threads: int | None = declare(None, "Threads to use.", "N", within=(1, 4096), shown="all cores")
    scheduler: str | None = declare(None, "Run on this Dask cluster.", "ADDRESS")
    force: bool = declare(False, "Start even if the job is forecast to outrun memory or take hours.")


@dataclass(frozen=True, kw_only=True)
class Common(Running):
    """The options of every analysis."""

    counts_units: ClassVar[bool] = False  # whether the answer would be wrong if rows belonged together
    is_about_time: ClassVar[bool] = False  # then `time` only orders the rows, and columns that restate it are left out

    features: Names | None = declare(None, "Columns to use: names or globs.", "COLS", shown="all but ids and dates")
    exclude: Names | None = declare(None, "Columns to leave out.", "COLS")
    categories: Keep = declare("keep", "Whether text and boolean columns are among the default features.")
    missing: Keep = declare("keep", "Whether rows with a missing feature are used; mi and copula drop them.")
    group: str | Values | None = declare(None, "Rows with one value here are one subject.", "COL", by_value=True)
    time: str | Values | None = declare(None, "The rows are a sequence in this column's order.", "COL", by_value=True)
    independent: bool = declare(False, "Take the rows as independent, and look for no copies, subjects or sequence.")
    where: str | None = declare(None, "Use only the stored rows for which this holds.", "SQL")
    scale: Scale | None = declare(None, "How each column is scaled.", shown="standard; none with cosine")
    metric: Metric = declare("euclidean", "The distance between rows.")
    representation: str | Fitted | Record | None = declare(None, "Work in one that `represent` fitted.", "NAME")
    sample: int | None = declare(None, "Use a random subset of this many rows.", "ROWS", within=(4, 2**31))
    seed: int = declare(0, "The seed of all random draws.", "N", within=(0, 2**63 - 1))
    refit: bool = declare(False, "Fit the stored scale again, to the current rows.")

    def __post_init__(self) -> None:
        super().__post_init__()
        conflict = f"{option('independent')} says that no rows belong together; leave it out, or the column that does."
        require(not (self.independent and (self.group or (self.time and not self.is_about_time))), conflict)

    @property
    def chosen_scale(self) -> Scale:
        return self.scale or ("none" if self.metric == "cosine" else "standard")


class RunOptions(TypedDict, total=False):
    """`Running`, as the keyword arguments that an editor completes."""

    threads: int | None
    scheduler: str | None
    force: bool


class CommonOptions(RunOptions, total=False):
    """The keyword arguments of every analysis."""

    features: Names | None
    exclude: Names | None
    categories: Keep
    missing: Keep
    group: Any
    time: Any
    independent: bool
    scale: Scale | None
    metric: Metric
    representation: str | Fitted | None
    sample: int | None
    seed: int


class StoredOptions(CommonOptions, total=False):
    """The keyword arguments of every analysis of a stored dataset."""

    where: str | None
    refit: bool
