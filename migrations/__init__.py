"""Alembic revisions of the database's format. A released revision is never edited; a change is a new one."""

from pathlib import Path
from typing import Any


def _config(connection: Any = None) -> Any:
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def revisions() -> set[str]:
    from alembic.script import ScriptDirectory

    return {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}


def upgrade(connection: Any) -> None:
    """Bring a database to the newest revision, inside the caller's transaction."""
    import duckdb_sqlalchemy.alembic_impl  # noqa: F401  (teaches Alembic the dialect)
    from alembic import command

    command.upgrade(_config(connection), "head")
