"""Plainer internal names, and no time-stamp seal."""

from alembic import op

revision = "0003"
down_revision = "0002"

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
JOIN _ce_steps s ON s."key" = t.state AND s.step = t.replicate
"""


def upgrade() -> None:
    for statement in CHANGES.split(";"):
        op.get_bind().exec_driver_sql(statement)
