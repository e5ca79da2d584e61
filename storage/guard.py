"""Users' SQL may read this database, and do nothing else.

Sessions that run it have no access to other files. That leaves the statement itself to be checked here.
"""

import json
from collections.abc import Iterator

import duckdb

from crossedge.errors import InputError, require
from crossedge.options import Record
from crossedge.storage.failures import first_line
from crossedge.storage.names import literal
from crossedge.storage.session import Session

# Other table functions read files, change settings, or run SQL given as text.
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree", "query_table", "summary"}
_MACROS = {"neighbours", "class_mixing", "cross_edges"}


def query(session: Session, text: str) -> str:
    """Return the text if it is one SELECT statement."""
    parsed = json.loads(session.value(f"SELECT json_serialize_sql({literal(text)})"))
    cause = parsed.get("error_message")
    require(parsed.get("error_type") != "parser", f"The SQL can't be parsed: {cause}; correct it.")
    is_select = not parsed["error"] and len(parsed["statements"]) == 1
    require(is_select, "Only one SELECT statement can be run; use `append`, `delete` or `relabel` to change data.")
    calls = (node for node in nodes(parsed) if node.get("type") == "TABLE_FUNCTION")
    for name in (node["function"].get("function_name", "").lower() for node in calls):
        allowed = name in _TABLE_FUNCTIONS | _MACROS or name.startswith(("duckdb_", "pragma_"))
        require(allowed, f"The table function {name} is not allowed; SQL reads only this database, so `import` files.")
    return text


def expression(session: Session, text: str) -> str:
    """One expression, as typed. It must parse both alone and in brackets, so nothing in it can reach beyond them."""
    require(isinstance(text, str), f"SQL is given as text, and not as a {type(text).__name__}; write an expression.")
    query(session, f"SELECT ({text}\n)")
    try:
        duckdb.SQLExpression(text)
    except duckdb.Error as error:
        raise InputError(f"{text!r} is not one SQL expression: {first_line(error)}; correct it.") from error
    return f"({text}\n)"


def condition(session: Session, text: str, relation: str) -> str:
    """An expression that is true or false. DuckDB would take any number but 0 as true."""
    found = expression(session, text)
    (kind,) = session.types(f"(SELECT {found} FROM {relation})").values()
    require(kind == "BOOLEAN", f"{text!r} is of type {kind}, and not true or false; write a comparison.")
    return found


def nodes(node: object) -> Iterator[Record]:
    """Every node of a parsed statement."""
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nodes(child)
