"""The catalogue's tables. Users read them through the views that the migrations define.

There are no foreign keys and the primary keys are declared only here: in DuckDB both slow every write.
"""

from sqlalchemy import BigInteger, Boolean, Column, DateTime, Double, Integer, MetaData, SmallInteger, Table, Text

REVISION = "0002"  # the newest in `migrations/versions`
VERSION_TABLE = "_ce_version"
NEIGHBOURS = [f"n{slot}" for slot in range(8)]

metadata = MetaData()


def _table(name: str, key: str | None = None, /, **columns: type) -> Table:
    keys = [Column(key, Integer, primary_key=True, autoincrement=False)] if key else []
    return Table(f"_ce_{name}", metadata, *keys, *(Column(column, kind) for column, kind in columns.items()))


datasets = _table(
    "datasets",
    "dataset_id",
    name=Text,
    table_name=Text,
    version=Integer,
    rows=BigInteger,
    next_row=BigInteger,
    fingerprint=Text,  # of the table's content when crossedge last saw it
    marks=Text,  # JSON: that fingerprint as of each column's last relabelling, and under "" of any other change
    seal=BigInteger,  # while the file's time stamp equals this, no other client has written since it was checked
    aside=Text,  # JSON: numeric columns that are no features by default, with the reason
    source=Text,  # the file that it was imported from
    source_state=Text,  # JSON: that file's digest, time stamps and outline, and the options that it was read with
    edited=Boolean,  # whether it has changed since that import
    refits=Integer,
    updated=DateTime,
    follows=Boolean,  # whether a question imported it, so that its file's next content may replace it
    conventions=Text,  # JSON: see `conventions.Conventions`
    hash_probe=Text,  # tells which version of DuckDB's hash function made the fingerprint
)
inputs = _table(
    "inputs",
    dataset_id=Integer,
    path=Text,
    sheet=Text,
    digest=Text,  # of its bytes; this and the rest are NULL for a file that added no rows
    checksum=Text,  # of its rows, unless it was imported alone
    first_row=BigInteger,
    rows=BigInteger,
)
spaces = _table("spaces", "space_id", dataset_id=Integer, request=Text, scope=Text, definition=Text, retired=Boolean)
trees = _table(
    "trees",
    "tree_id",
    dataset_id=Integer,
    other_id=Integer,
    space_id=Integer,
    scope=Text,  # JSON: what chose the rows; empty for all the dataset's complete rows
    family=Text,  # JSON: for a replicate, what its draws depend on; otherwise empty
    replicate=Integer,
    state=Text,  # a fingerprint of the rows that it was grown on
    data_version=Integer,
    rows=BigInteger,
    points=BigInteger,
    layers=Integer,
    total_length=Double,
    algorithm=Text,  # the search for its updates, if it has surroundings
    lists=BigInteger,  # its rows of surroundings, the outdated ones too
    updated=DateTime,
)
# Layer 0 holds the edges from a point's first row to its copies.
edges = _table("edges", tree_id=Integer, source=BigInteger, target=BigInteger, layer=SmallInteger, square=Double)
members = _table(
    "members", tree_id=Integer, row_id=BigInteger, digest=BigInteger, slot=Integer, partner_offset=BigInteger
)
# The slots of each point's nearest points, less its own slot, so that 0 is a gap. A slot's last row counts.
surroundings = _table("surroundings", tree_id=Integer, slot=Integer, floor=Double, **dict.fromkeys(NEIGHBOURS, Integer))
jobs = _table(
    "jobs",
    "job_id",
    dataset_id=Integer,
    other_id=Integer,
    analysis=Text,
    parameters=Text,
    seed=BigInteger,
    version=Text,
    data_version=Integer,
    status=Text,
    work=Text,
    started=DateTime,
    seconds=Double,
)
results = _table(
    "results",
    job_id=Integer,
    dataset_id=Integer,
    key=Text,
    space_id=Integer,
    tree_id=Integer,
    state=Text,  # of that tree at the time
    value=Double,
    result=Text,
)
steps = _table("steps", dataset_id=Integer, key=Text, step=Integer, value=Double, result=Text)
representations = _table("representations", name=Text, dataset=Text, family=Text, dimension=Integer, definition=Text)

TREE_PARTS = (edges, members, surroundings)
