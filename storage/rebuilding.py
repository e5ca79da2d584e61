"""Writing tables afresh without losing the indexes, keys and comments that users have given them.

DuckDB won't change a column's type in a table that has an index, even one dropped in the same transaction, or that a
foreign key points to. So such a table is made again from its definition, and so are the tables that point to it.
"""

import graphlib

from crossedge.errors import listed, require
from crossedge.storage.names import literal, quoted
from crossedge.storage.session import Session

Table = tuple[str, str]  # its schema and name


def _about(table: Table) -> str:
    schema, name = map(literal, table)
    return f"database_name = current_database() AND schema_name = {schema} AND table_name = {name}"


def _sql_name(table: Table) -> str:
    return ".".join(map(quoted, table))


def _parents(session: Session) -> dict[Table, set[Table]]:
    """Every table, with those that its foreign keys point to."""
    own = "database_name = current_database()"
    tables = session.run(f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {own}").fetchall()
    parents: dict[Table, set[Table]] = {table: set() for table in tables}
    spelled = {(schema, name.lower()): (schema, name) for schema, name in parents}
    for schema, child, parent in session.run(
        "SELECT schema_name, table_name, referenced_table FROM duckdb_constraints()"
        f" WHERE {own} AND constraint_type = 'FOREIGN KEY'"
    ).fetchall():
        parents[schema, child] |= {spelled[schema, parent.lower()]} - {(schema, child)}
    return parents


def _additions(session: Session, table: Table) -> list[str]:
    """The statements that restore a table's indexes and comments, which its definition lacks."""
    name, statements = _sql_name(table), []
    for index, sql, comment in session.run(
        f"SELECT index_name, sql, comment FROM duckdb_indexes() WHERE {_about(table)}"
    ).fetchall():
        statements.append(sql)
        if comment:
            statements.append(f"COMMENT ON INDEX {_sql_name((table[0], index))} IS {literal(comment)}")
    for column, comment in session.run(
        f"""SELECT NULL, comment FROM duckdb_tables() WHERE {_about(table)} AND comment IS NOT NULL UNION ALL
        SELECT column_name, comment FROM duckdb_columns() WHERE {_about(table)} AND comment IS NOT NULL"""
    ).fetchall():
        subject = f"COLUMN {name}.{quoted(column)}" if column else f"TABLE {name}"
        statements.append(f"COMMENT ON {subject} IS {literal(comment)}")
    return statements


def is_customised(session: Session, table_name: str) -> bool:
    """Whether a user has given the table an index, a constraint, a default or a comment."""
    table = ("main", table_name)
    counts = "count(*) FROM duckdb_constraints()", "count(column_default) FROM duckdb_columns()"
    return any(session.value(f"SELECT {one} WHERE {_about(table)}") for one in counts) or any(
        _additions(session, table)
    )


def require_unreferenced(session: Session, table_name: str) -> None:
    children = [child for (_, child), parents in _parents(session).items() if ("main", table_name) in parents]
    require(not children, f"A foreign key of {listed(children)} points to {table_name!r}; drop that table first.")


def rewrite(session: Session, table_name: str, select: str) -> int:
    """Give a table the rows and types of a query, which has all its columns and perhaps more; return the row count."""
    if not is_customised(session, table_name):
        return int(session.value(f"CREATE OR REPLACE TABLE {quoted(table_name)} AS {select}"))
    table, parents = ("main", table_name), _parents(session)
    related = [table]
    for other in graphlib.TopologicalSorter(parents).static_order():
        if parents[other] & set(related):
            related.append(other)
    definitions = [session.value(f"SELECT sql FROM duckdb_tables() WHERE {_about(one)}") for one in related]
    additions = [_additions(session, one) for one in related]
    contents = [select, *(f"FROM {_sql_name(one)}" for one in related[1:])]
    rows = [session.value(f"CREATE TEMP TABLE _ce_kept_{at} AS {query}") for at, query in enumerate(contents)]
    old_types = session.types(quoted(table_name))
    for one in reversed(related):
        session.run(f"DROP TABLE {_sql_name(one)}")
    for at, one in enumerate(related):
        session.run(definitions[at])
        for column, kind in session.types("_ce_kept_0").items() if one == table else ():
            if column not in old_types:
                session.run(f"ALTER TABLE {_sql_name(one)} ADD COLUMN {quoted(column)} {kind}")
            elif kind != old_types[column]:
                session.run(f"ALTER TABLE {_sql_name(one)} ALTER {quoted(column)} TYPE {kind}")
        for statement in additions[at]:
            session.run(statement)
    for at, one in enumerate(related):
        _fill(session, one, _sql_name(one), f"_ce_kept_{at}")
        session.run(f"DROP TABLE _ce_kept_{at}")
    return int(rows[0])


def copy_database(session: Session, source: str, destination: str) -> None:
    """Copy everything. DuckDB's own copy fills the tables in any order, which a foreign key forbids."""
    session.run(f"USE {source}; COPY FROM DATABASE {source} TO {destination} (SCHEMA)")
    for table in graphlib.TopologicalSorter(_parents(session)).static_order():
        _fill(session, table, f"{destination}.{_sql_name(table)}", f"{source}.{_sql_name(table)}")


def _fill(session: Session, table: Table, destination: str, source: str) -> None:
    """Insert the rows of a table, or of its copy. A row that points to another of them must come after it."""
    defaults = {column: default for column, _, _, _, default, _ in session.run(f"DESCRIBE {destination}").fetchall()}
    expressions = session.run(f"SELECT column_name, column_default FROM duckdb_columns() WHERE {_about(table)}")
    # A generated column has an expression, but no default.
    stored = ", ".join(quoted(column) for column, value in expressions.fetchall() if defaults[column] or not value)
    links = session.run(
        "SELECT unnest(constraint_column_names), unnest(referenced_column_names) FROM duckdb_constraints()"
        f" WHERE {_about(table)} AND lower(referenced_table) = lower(table_name)"
    ).fetchall()
    if not links:
        session.run(f"INSERT INTO {destination} ({stored}) SELECT {stored} FROM {source}")
        return
    has_parent = "({0} IS NULL OR {0} IN (SELECT {1} FROM {2}))".format
    ready = " AND ".join(has_parent(quoted(own), quoted(key), destination) for own, key in links)
    waiting = f"(SELECT {stored} FROM {source} EXCEPT ALL SELECT {stored} FROM {destination})"
    while session.value(f"INSERT INTO {destination} ({stored}) FROM {waiting} WHERE {ready}"):
        pass
    session.run(
        f"INSERT INTO {destination} ({stored}) FROM {waiting}"
    )  # rows that point in a circle fail, and aren't lost
