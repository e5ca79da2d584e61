"""Alembic's entry point; `upgrade` hands it an open connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="_ce_version")
context.run_migrations()
