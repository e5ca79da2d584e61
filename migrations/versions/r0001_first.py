"""The first format: the catalogue, its views and its macros."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TYPES = {
    "i": sa.Integer,
    "l": sa.BigInteger,
    "s": sa.SmallInteger,
    "d": sa.Double,
    "t": sa.Text,
    "b": sa.Boolean,
    "w": sa.DateTime,
}
TABLES = {
    "datasets": "dataset_id:i name:t table_name:t version:i rows:l next_row:l fingerprint:t marks:t seal:l"
    " aside:t source:t source_state:t edited:b refits:i updated:w",
    "spaces": "space_id:i dataset_id:i request:t scope:t definition:t retired:b",
    "trees": "tree_id:i dataset_id:i other_id:i space_id:i scope:t family:t replicate:i state:t data_version:i rows:l"
    " points:l layers:i total_length:d algorithm:t lists:l updated:w",
    "edges": "tree_id:i source:l target:l layer:s square:d",
    "members": "tree_id:i row_id:l digest:l slot:i partner_offset:l",
    "surroundings": "tree_id:i slot:i floor:d n0:i n1:i n2:i n3:i n4:i n5:i n6:i n7:i",
    "jobs": "job_id:i dataset_id:i other_id:i analysis:t parameters:t seed:l version:t data_version:i status:t work:t"
    " started:w seconds:d",
    "results": "job_id:i dataset_id:i key:t space_id:i tree_id:i state:t value:d result:t",
    "steps": "dataset_id:i key:t step:i value:d result:t",
    "representations": "name:t dataset:t family:t dimension:i definition:t",
}

OBJECTS = """
CREATE VIEW datasets AS
SELECT dataset_id, name, table_name, "rows", version, source, updated FROM _ce_datasets;

CREATE VIEW spaces AS
SELECT space_id, d.name AS dataset, retired, definition FROM _ce_spaces JOIN _ce_datasets d USING (dataset_id);

CREATE VIEW trees AS
SELECT t.tree_id, d.name AS dataset, o.name AS other_dataset, t.space_id, nullif(t.scope, '') AS scope, t.replicate,
       t."rows", t.points, t.layers AS k, t.total_length, t.data_version,
       t.data_version = d.version AND NOT s.retired AS is_current, t.updated
FROM _ce_trees t JOIN _ce_datasets d USING (dataset_id) JOIN _ce_spaces s USING (space_id)
LEFT JOIN _ce_datasets o ON o.dataset_id = t.other_id;

CREATE VIEW edges AS
SELECT tree_id, source, target, sqrt(square) AS length, greatest(layer, 1) AS layer FROM _ce_edges;

CREATE VIEW jobs AS
SELECT j.job_id, d.name AS dataset, o.name AS other_dataset, j.analysis, j.parameters, j.seed, j.version,
       j.data_version, j.status, j."work", j.started, j.seconds
FROM _ce_jobs j JOIN _ce_datasets d USING (dataset_id) LEFT JOIN _ce_datasets o ON o.dataset_id = j.other_id;

CREATE VIEW results AS
SELECT job_id, j.dataset, j.other_dataset, j.analysis, j.parameters, j.data_version, r.space_id, r.tree_id, j.started,
       r."value", r.result
FROM _ce_results r JOIN jobs j USING (job_id);

CREATE VIEW replicates AS
SELECT t.tree_id, d.name AS dataset, t.space_id, t.family AS settings, t.replicate, t.data_version,
       s."value" AS cross_edges
FROM _ce_trees t JOIN _ce_datasets d USING (dataset_id)
JOIN _ce_steps s ON s."key" = t.state AND s.step = t.replicate;

CREATE VIEW replicate_rows AS
SELECT tree_id, t.replicate, row_id, partner_offset = 0 AS kept, row_id + partner_offset AS y_row_id
FROM _ce_members JOIN _ce_trees t USING (tree_id) WHERE t.replicate IS NOT NULL;

CREATE VIEW representations AS SELECT * FROM _ce_representations;

CREATE MACRO neighbours(tree, of_row) AS TABLE
SELECT CASE WHEN source = of_row THEN target ELSE source END AS row_id, length, layer
FROM edges WHERE tree_id = tree AND of_row IN (source, target) ORDER BY length, row_id;

CREATE MACRO class_mixing(tree, labelled, label_column) AS TABLE
WITH labels AS (SELECT row_id, COLUMNS(c -> lower(c) = lower(label_column)) AS class FROM query_table(labelled)),
counts AS (
    SELECT coalesce(e.source, m.row_id) AS point, class, count(*) AS n, sum(count(*)) OVER (PARTITION BY point) AS t
    FROM _ce_members m JOIN labels USING (row_id)
    LEFT JOIN _ce_edges e ON e.tree_id = tree AND e.layer = 0 AND e.target = m.row_id
    WHERE m.tree_id = tree GROUP BY point, class
),
wired AS (
    SELECT u.class AS a, v.class AS b, u.n * v.n / (u.t * v.t) AS weight
    FROM _ce_edges e JOIN counts u ON u.point = e.source JOIN counts v ON v.point = e.target
    WHERE e.tree_id = tree AND e.layer = 1
    UNION ALL
    SELECT u.class, v.class, u.n * (v.n - (u.class = v.class)::INTEGER) / u.t
    FROM counts u JOIN counts v USING (point) WHERE u.t > 1
)
SELECT least(a, b) AS class_a, greatest(a, b) AS class_b, sum(weight) AS edge_count
FROM wired GROUP BY ALL ORDER BY ALL;

CREATE MACRO cross_edges(tree, labelled, label_column) AS TABLE
SELECT coalesce(sum(edge_count), 0) AS cross_edges
FROM class_mixing(tree, labelled, label_column) WHERE class_a <> class_b
"""


def upgrade() -> None:
    for table, columns in TABLES.items():
        pairs = (column.split(":") for column in columns.split())
        op.create_table(f"_ce_{table}", *(sa.Column(name, TYPES[kind]) for name, kind in pairs))
    for statement in OBJECTS.split(";"):
        op.get_bind().exec_driver_sql(statement)
