"""The catalogue's tables, each declared as the type of its rows. Users read them through the migrations' views.

There are no foreign keys and the primary keys are declared only here: in DuckDB both slow every write.
"""

from datetime import datetime
from typing import Annotated, NamedTuple

REVISION = "0005"  # the newest in `migrations/versions`
VERSION_TABLE = "_ce_version"
NEIGHBOURS = [f"n{rank}" for rank in range(8)]

Key = Annotated[int, "primary key"]
Big = Annotated[int, "64 bits"]
Small = Annotated[int, "16 bits"]


class DatasetRecord(NamedTuple):
    dataset_id: Key
    name: str
    table_name: str
    version: int
    rows: Big
    next_row: Big
    fingerprint: str  # of the table's content when crossedge last saw it
    column_fingerprints: str  # JSON: the fingerprint after each column's last relabelling; under "", any other change
    default_exclusions: str  # JSON: columns declared to be no features, with the reason
    source: str | None  # the file that it was imported from
    source_state: str  # JSON: that file's digest, time stamps and outline, and the options that it was read with
    edited: bool  # whether it has changed since that import
    refits: int
    updated: datetime
    follows: bool | None  # whether a question imported it, so that its file's next content may replace it
    conventions: str | None  # JSON: see `conventions.Conventions`
    hash_probe: str | None  # tells which version of DuckDB's hash function made the fingerprint


class InputRecord(NamedTuple):
    dataset_id: int
    path: str | None
    sheet: str | None
    digest: str | None  # of its bytes; this and the rest are NULL for a file that added no rows
    checksum: str | None  # of its rows, unless it was imported alone
    first_row: Big
    rows: Big


class SpaceRecord(NamedTuple):
    space_id: Key
    dataset_id: int
    scope: str  # JSON: what chose the rows that it was fitted to; empty for all the dataset's complete rows
    definition: str
    retired: bool


class TreeRecord(NamedTuple):
    tree_id: Key
    dataset_id: int
    other_id: int | None
    space_id: int
    scope: str  # as its space's
    settings: str  # JSON: for a replicate, what its draws depend on; otherwise empty
    replicate: int | None
    state: str  # a fingerprint of the rows that it joins
    data_version: int
    rows: Big
    points: Big
    layers: int
    total_length: float
    algorithm: str | None  # the search for its updates, if its neighbour lists are stored
    neighbour_rows: Big  # the outdated ones too
    updated: datetime


class JobRecord(NamedTuple):
    job_id: Key
    dataset_id: int
    other_id: int | None
    analysis: str
    parameters: str
    seed: Big
    version: str
    data_version: int
    status: str
    work: str
    started: datetime
    seconds: float


class ResultRecord(NamedTuple):
    job_id: int
    dataset_id: int
    key: str
    space_id: int | None
    tree_id: int | None
    state: str | None  # of that tree at the time
    value: float | None
    result: str


class StepRecord(NamedTuple):
    dataset_id: int | None
    key: str
    step: int
    value: float
    result: str


class RepresentationRecord(NamedTuple):
    name: str
    dataset: str
    family: str
    dimension: int
    definition: str


# A tree's many rows are read and written as arrays.
class EdgeRecord(NamedTuple):
    tree_id: int
    source: Big
    target: Big
    layer: Small  # 0 for an edge from a point's first row to one of its copies
    square: float


class MemberRecord(NamedTuple):
    tree_id: int
    row_id: Big
    digest: Big
    slot: int
    partner_offset: Big


# Each neighbour is stored as its slot minus the point's own, with 0 for none. A slot's latest row overrides the rest.
_LISTS = dict.fromkeys(NEIGHBOURS, int)
NeighbourRecord = NamedTuple("NeighbourRecord", ({"tree_id": int, "slot": int, "lower_bound": float} | _LISTS).items())  # type: ignore[misc]
TREE_PARTS: list[type[NamedTuple]] = [EdgeRecord, MemberRecord, NeighbourRecord]


def table_name(kind: type) -> str:
    return f"_ce_{kind.__name__.removesuffix('Record').lower()}s"
