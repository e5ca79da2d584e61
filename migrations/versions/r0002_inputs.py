"""Each dataset's input files and conventions, whether it follows its file, and plainer internal names."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# Row counters are now found from the rows at each question, so those that were noted at import are forgotten.
CHANGES = """
ALTER TABLE _ce_datasets DROP seal;
ALTER TABLE _ce_datasets RENAME marks TO column_fingerprints;
ALTER TABLE _ce_datasets RENAME aside TO default_exclusions;
ALTER TABLE _ce_spaces DROP request;
ALTER TABLE _ce_trees RENAME family TO settings;
ALTER TABLE _ce_trees RENAME lists TO neighbour_rows;
ALTER TABLE _ce_surroundings RENAME floor TO lower_bound;
ALTER TABLE _ce_surroundings RENAME TO _ce_neighbours;

UPDATE _ce_datasets SET default_exclusions = (
    SELECT coalesce(json_group_object(key, value), '{}') FROM json_each(default_exclusions)
    WHERE value <> '"row counter"'
);

CREATE OR REPLACE VIEW replicates AS
SELECT t.tree_id, d.name AS dataset, t.space_id, t.settings, t.replicate, t.data_version, s."value" AS cross_edges
FROM _ce_trees t JOIN _ce_datasets d USING (dataset_id)
JOIN _ce_steps s ON s."key" = t.state AND s.step = t.replicate;

CREATE VIEW inputs AS
SELECT d.name AS dataset, i.path, i.sheet, i.first_row AS first_row_id, i."rows"
FROM _ce_inputs i JOIN _ce_datasets d USING (dataset_id)
"""


def upgrade() -> None:
    inputs = op.create_table(
        "_ce_inputs",
        sa.Column("dataset_id", sa.Integer),
        sa.Column("path", sa.Text),
        sa.Column("sheet", sa.Text),
        sa.Column("digest", sa.Text),
        sa.Column("checksum", sa.Text),
        sa.Column("first_row", sa.BigInteger),
        sa.Column("rows", sa.BigInteger),
    )
    # The first format doesn't say which datasets were imported on purpose, so none follows its file: NULL is false.
    op.add_column("_ce_datasets", sa.Column("follows", sa.Boolean))
    op.add_column("_ce_datasets", sa.Column("conventions", sa.Text))
    op.add_column("_ce_datasets", sa.Column("hash_probe", sa.Text))
    connection = op.get_bind()
    for statement in CHANGES.split(";"):
        connection.exec_driver_sql(statement)
    known = "SELECT dataset_id, source, source_state, next_row FROM _ce_datasets WHERE source IS NOT NULL"
    for dataset_id, path, text, rows in connection.exec_driver_sql(known).fetchall():
        state = json.loads(text)
        file = {"path": path, "sheet": state["options"].get("sheet"), "digest": state["digest"]}
        connection.execute(inputs.insert().values(dataset_id=dataset_id, first_row=0, rows=rows, **file))
