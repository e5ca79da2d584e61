import json
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import crossedge
from crossedge.cli import crossedge as cli
from crossedge.storage.store import Store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

WDBC = Path(__file__).parents[1] / "examples" / "wdbc.csv"


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """A copy of this spares a test the migrations, which take longer than most tests do."""
    path = tmp_path_factory.mktemp("empty") / "test.duckdb"
    Store(path)._create()
    return path


@pytest.fixture
def db(tmp_path, empty_database):
    return crossedge.open(shutil.copy(empty_database, tmp_path))


@pytest.fixture
def read(db, tmp_path):
    """Import some content, or with None the file as it is; return the names and the rows."""

    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        db.add("t", path, replace=True, **options)
        return db.query("SELECT * EXCLUDE row_id FROM t")

    return read


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def outside(tmp_path):
    """Run SQL on the database from another client."""

    def execute(statements):
        with duckdb.connect(tmp_path / "test.duckdb") as client:
            return client.execute(statements).fetchall()

    return execute


@pytest.fixture(scope="session")
def wdbc():
    return pd.read_csv(WDBC)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in a folder of its own; return its JSON, or with `fails` its one line of error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CROSSEDGE_DB", str(tmp_path / "test.duckdb"))

    def invoke(*words, fails=False, text=False, stdin=None):
        done = CliRunner().invoke(
            cli, [*map(str, words), *["--json"] * (not text)], input=stdin, catch_exceptions=False
        )
        assert (done.exit_code != 0) == fails, done.output
        if fails and not done.stdout:
            assert done.stderr.splitlines()[-1].startswith("Error: ")
            return done.stderr.splitlines()[-1]
        return done.stdout if text else json.loads(done.stdout)

    return invoke
