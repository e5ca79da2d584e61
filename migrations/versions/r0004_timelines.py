"""Views of the changes and the timelines that `changes` has found."""

import json

from alembic import op

revision = "0004"
down_revision = "0003"

# A dataset may already have the name, and keeps it.
VIEW = """
CREATE VIEW IF NOT EXISTS {view} AS
SELECT * EXCLUDE result, unnest(from_json(json_extract(result, '$.{field}'), '[{shape}]'), recursive := true)
FROM (
    SELECT job_id, dataset, parameters, data_version,
           job_id = max(job_id) OVER (PARTITION BY dataset, parameters) AS is_latest, result
    FROM results WHERE analysis = 'changes'
)
"""
SIZE = {"divergence": "DOUBLE", "pvalue": "DOUBLE"}
CHANGE = {"time": "TEXT", "interval": ["TEXT"], "point": "BIGINT", **SIZE, "columns": ["TEXT"], "how": "TEXT"}
PERIOD = {
    "start": "TEXT",
    "end": "TEXT",
    "rows": "BIGINT",
    "is_reference": "BOOLEAN",
    **SIZE,
    "adjusted_pvalue": "DOUBLE",
    "columns": ["TEXT"],
}


def upgrade() -> None:
    for view, field, shape in ("change_points", "changes", CHANGE), ("timelines", "timeline", PERIOD):
        op.get_bind().exec_driver_sql(VIEW.format(view=view, field=field, shape=json.dumps(shape)))
