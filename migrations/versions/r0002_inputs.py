"""Each dataset's input files and conventions, and whether it follows its file."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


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
    known = "SELECT dataset_id, source, source_state, next_row FROM _ce_datasets WHERE source IS NOT NULL"
    for dataset_id, path, text, rows in connection.exec_driver_sql(known).fetchall():
        state = json.loads(text)
        file = {"path": path, "sheet": state["options"].get("sheet"), "digest": state["digest"]}
        connection.execute(inputs.insert().values(dataset_id=dataset_id, first_row=0, rows=rows, **file))
    # A dataset may already have the name, and keeps it.
    connection.exec_driver_sql(
        """CREATE VIEW IF NOT EXISTS inputs AS
        SELECT d.name AS dataset, i.path, i.sheet, i.first_row AS first_row_id, i."rows"
        FROM _ce_inputs i JOIN _ce_datasets d USING (dataset_id)"""
    )
