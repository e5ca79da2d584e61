"""A view of the pairs of columns that `dependence` has measured."""

import json

from alembic import op

revision = "0005"
down_revision = "0004"

# A dataset may already have the name, and keeps it.
VIEW = """
CREATE VIEW IF NOT EXISTS dependences AS
SELECT * EXCLUDE result, unnest(from_json(json_extract(result, '$.pairs'), '[{shape}]'), recursive := true)
FROM (
    SELECT job_id, dataset, parameters, data_version,
           job_id = max(job_id) OVER (PARTITION BY dataset, parameters) AS is_latest, result
    FROM results WHERE analysis = 'dependence'
)
"""
PAIR = {
    "x": "TEXT",
    "y": "TEXT",
    "estimate": "DOUBLE",
    "pvalue": "DOUBLE",
    "adjusted_pvalue": "DOUBLE",
    "rows": "BIGINT",
    "is_direct": "BOOLEAN",
    "explained_by": ["TEXT"],
}


def upgrade() -> None:
    op.get_bind().exec_driver_sql(VIEW.format(shape=json.dumps(PAIR)))
