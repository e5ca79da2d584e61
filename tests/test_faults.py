import gzip
import hashlib
import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import duckdb
import numpy as np
import pytest
import sqlalchemy as sa
from duckdb_sqlalchemy import Dialect

import crossedge
from crossedge import migrations
from crossedge.storage import failures, schema, statements

ROUNDS = int(os.environ.get("CROSSEDGE_KILL_ROUNDS", "3"))
FIRST_FORMAT = Path(__file__).parent / "data" / "format-0001.duckdb.gz"
PRELUDE = "import sys, numpy as np, crossedge; db = crossedge.open(sys.argv[1]); rng = np.random.default_rng()\n"
BUSY = """
import duckdb, os
db['d'].tree()
print(flush=True)
while True:
    db['d'].append(rng.normal(size=(100, 5)))
    db['d'].tree()
    db.add('e', rng.normal(size=(5000, 3)), replace=True)
    db.compact()
    if os.path.exists(fresh := sys.argv[1] + '2'):
        os.remove(fresh)
    duckdb.connect(fresh).close()
    crossedge.open(fresh).add('m', np.eye(3))
"""


def python(code, path, **options):
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code, path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def test_kill_at_any_moment_leaves_whole_changes(db, tmp_path, rng):
    """The child appends, updates a tree, imports, compacts and migrates an empty file, round and round."""
    db.add("d", rng.normal(size=(3000, 5)))
    moments, rows = random.Random(0), 3000
    for _ in range(ROUNDS):
        with python(BUSY, tmp_path / "test.duckdb") as child:
            assert child.stdout.readline() == "\n", child.stderr.read()
            time.sleep(moments.uniform(0, 2))
            assert child.poll() is None, child.stderr.read()
            child.kill()
        sizes = {one["name"]: (one["rows"], db[one["name"]].rows) for one in db.datasets()}
        assert (
            sizes["d"][0] == sizes["d"][1] >= rows
            and sizes["d"][0] % 100 == 0
            and sizes.get("e", (5000, 5000)) == (5000, 5000)
        )
        assert db.check()["ok"]
        assert [one["rows"] for one in crossedge.open(tmp_path / "test.duckdb2").datasets()] in ([], [3])
        rows = sizes["d"][0]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_eight_processes_lose_no_rows_and_see_none_stale(db, tmp_path, rng):
    db.add("d", rng.normal(size=(490, 2))).tree()
    db["d"].append(rng.normal(size=(10, 2)))
    db["d"].tree()  # so that the children needn't compile the update

    def work(compacts):
        own = crossedge.open(tmp_path / "test.duckdb")
        for _ in range(3):
            rows = own["d"].append(np.random.default_rng().normal(size=(10, 2)))["rows"]
            assert own["d"].ask("tree").rows >= rows
        if compacts:
            own.compact()

    children = [multiprocessing.get_context("fork").Process(target=work, args=[at < 2]) for at in range(8)]
    for child in children:
        child.start()
    assert [child.join(120) or child.exitcode for child in children] == [0] * 8
    assert (
        db.sql("SELECT count(DISTINCT row_id) AS n FROM d") == [{"n": 740}]
        and db["d"].tree().rows == 740
        and db.check()["ok"]
    )


def test_a_computation_holds_no_lock(db, tmp_path, rng, monkeypatch):

    from crossedge.trees import exact

    data, original, others = db.add("d", rng.normal(size=(100, 2))), exact.update_or_build, []

    def meanwhile(*arguments, **options):
        others.append(python("db['d'].append(np.eye(2))", tmp_path / "test.duckdb").communicate())
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(exact, "update_or_build", meanwhile)
        assert data.tree().rows == 100
    assert others == [("", "")] and data.tree().rows == 102


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_during_another_threads_call_can_use_the_file(db, tmp_path):
    data, inside = db.add("d", np.eye(3)), threading.Event()

    def hold():
        with db._store.write():
            inside.set()
            time.sleep(0.2)

    threading.Thread(target=hold).start()
    inside.wait()
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(data.append, [np.eye(3)]).get(30)["rows"] == 6


def test_a_held_file_is_waited_for(db, run, tmp_path, caplog):
    db.add("d", np.eye(3))
    with python(
        "import duckdb; held = duckdb.connect(sys.argv[1]); print(flush=True); input()",
        tmp_path / "test.duckdb",
        stdin=subprocess.PIPE,
    ) as holder:
        holder.stdout.readline()
        assert "--timeout" in run("list", "--timeout", 0.3, fails=True) and "Waiting for" in caplog.text
        threading.Timer(0.2, holder.kill).start()
        assert run("list")[0]["name"] == "d"
    with duckdb.connect(tmp_path / "test.duckdb"), pytest.raises(crossedge.StorageError, match="held"):
        crossedge.open(tmp_path / "test.duckdb", timeout=0.1).drop("d")


def test_a_full_disk_loses_nothing(db, tmp_path):
    db.add("d", np.eye(3))
    limit = (tmp_path / "test.duckdb").stat().st_size + 2**18
    with python(
        "db['d'].append(rng.normal(size=(400_000, 3)))",
        tmp_path / "test.duckdb",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    ) as child:
        assert "is full" in child.stderr.read().splitlines()[-1]
    assert db["d"].rows == 3


def test_a_wide_table_works_under_a_memory_cap(tmp_path, rng):
    np.savetxt(tmp_path / "wide.csv", rng.normal(size=(30, 1500)), "%.3f", ",")
    code = f"print(len(db.add('d', {str(tmp_path / 'wide.csv')!r}, header=False).tree().features))"
    cap = (resource.RLIMIT_AS, (12 * 10**9,) * 2)
    with python(code, tmp_path / "test.duckdb", preexec_fn=lambda: resource.setrlimit(*cap)) as child:
        assert child.communicate()[0] == "1500\n"


def test_a_read_only_file_is_read_and_not_written(db, tmp_path):
    db.add("d", np.eye(3))
    (tmp_path / "test.duckdb").chmod(0o444)
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # root may write anything
    if as_user and not shutil.which("setpriv"):
        pytest.skip("root can't give up its right to write without setpriv")
    done = subprocess.run(
        [*as_user, sys.executable, "-c", PRELUDE + "print(db['d'].rows); db.drop('d')", tmp_path / "test.duckdb"],
        capture_output=True,
        text=True,
    )
    assert done.stdout == "3\n" and "can't be written" in done.stderr.splitlines()[-1]


def test_ctrl_c_stops_a_long_build(db, tmp_path, rng):
    db.add("d", rng.normal(size=(200_000, 30)).astype(np.float32))
    code = "from crossedge import cli, runtime\nfrom crossedge.trees.searching import blassearch\n"
    code += "blassearch.report = lambda *_: print(flush=True)\n"
    code += "sys.argv[1:] = ['tree', 'd', '--db', sys.argv[1]]; cli.main()"
    with python(code, tmp_path / "test.duckdb") as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert "Interrupted" in child.communicate()[1] and child.returncode == 130
    assert db.sql("FROM trees") == [] and db["d"].rows == 200_000


def test_ctrl_c_at_any_moment_lets_go_of_the_file(db, tmp_path):
    db.add("d", np.eye(3))
    code = """
import signal
data, moments, stops = crossedge.open(sys.argv[1], timeout=0.5)['d'], np.random.default_rng(0), 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
data.append(np.eye(3))
while stops < 40:
    try:
        signal.setitimer(signal.ITIMER_REAL, moments.uniform(0.002, 0.05))
        for _ in range(50):
            data.append(np.eye(3))
    except KeyboardInterrupt:
        stops += 1
    assert data.rows % 3 == 0 and data.rows == db.datasets()[0]['rows']
"""
    with python(code, tmp_path / "test.duckdb") as child:
        errors = child.communicate()[1]
    assert child.returncode == 0, errors


def test_a_path_that_duckdb_misreads_is_refused(run, tmp_path):
    assert "question mark" in run("list", "--db", "what?.duckdb", fails=True) and not list(tmp_path.iterdir())


def test_other_files_are_refused_and_left_alone(run, db, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database\n" * 999)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with duckdb.connect(tmp_path / "theirs.duckdb") as client:
        client.execute("CREATE TABLE precious AS SELECT 1")
    db.add("d", np.eye(3))
    with duckdb.connect(tmp_path / "test.duckdb") as client:
        client.execute("UPDATE _ce_version SET version_num = '9999'")
    for name, cause in (
        ("notes.txt", "not a whole DuckDB"),
        ("table.csv", "not a whole DuckDB"),
        ("theirs.duckdb", "another program"),
        ("test.duckdb", "newer"),
    ):
        before = (tmp_path / name).read_bytes()
        assert (
            cause in run("import", "table.csv", "--db", name, fails=True) and (tmp_path / name).read_bytes() == before
        )


def test_migrations_make_the_declared_schema(db, tmp_path):
    db.add("d", np.eye(3))
    assert max(migrations.revisions()) == schema.REVISION
    assert (tmp_path / "test.duckdb").read_bytes()[8:13] == b"DUCK" + bytes([64])  # the storage format of DuckDB 1.0
    with db._store.read() as session:
        for table in (statements.table(kind) for name, kind in vars(schema).items() if name.endswith("Record")):
            declared = sa.select(*(sa.cast(sa.null(), column.type).label(column.name) for column in table.c))
            assert session.types(table.name) == session.types(f"({declared.compile(dialect=Dialect())})")


@pytest.fixture
def first_format(write):
    return write("test.duckdb", gzip.decompress(FIRST_FORMAT.read_bytes()))


def test_a_dataset_of_the_first_format_takes_files_as_it_did(db, first_format, outside, write):
    """That format stored dates, booleans and prices as text, and knew of one source file."""
    header = "sepal_length,sepal_width,petal_length,petal_width,species,day,seen,price\n"
    source = write("iris.csv", header + "5.10,3.50,1.40,0.25,setosa,2024-01-01,True,$1\n")
    state = json.dumps({"digest": hashlib.sha256(source.read_bytes()).hexdigest(), "stamps": None, "options": {}})
    outside(
        f"""ALTER TABLE iris ADD day TEXT DEFAULT '2024-01-01'; ALTER TABLE iris ADD seen TEXT DEFAULT 'True';
        ALTER TABLE iris ADD price TEXT DEFAULT '$1'; UPDATE iris SET petal_width = 0.25 WHERE row_id = 0;
        UPDATE _ce_datasets SET source = '{source}', source_state = '{state}' WHERE name = 'iris'"""
    )
    iris = db["iris"]
    assert iris.append(source)["added"] == 0
    assert iris.append(write("more.csv", header + "5,3,1,0.20,setosa,2024-02-03T04:05,FALSE,$2.50\n"))["added"] == 1
    assert db.query("FROM iris")[1][-1] == (150, 5, 3, 1, 0.2, "setosa", "2024-02-03T04:05", "FALSE", "$2.50")
    with pytest.raises(crossedge.InputError, match="came from"):
        iris.tree(features="sepal_*").export(source)


def test_a_read_only_file_of_the_first_format_answers_and_stays(db, first_format, monkeypatch):
    before = first_format.read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK or Path(path) != first_format)
    assert db["iris"].compare(by="species").work == "reused" and len(db.sql("FROM results")) == 4
    assert first_format.read_bytes() == before


def test_processes_that_spill_keep_apart_and_clean_up(db, tmp_path):
    db.add("d", np.eye(3))
    code = """
import os
from crossedge.storage import store
store._SETTINGS['memory_limit'] = '60MB'
db.sql('SELECT 1')
child = os.fork()  # with the parent's DuckDB instance
step = 3 if child else 5
rows = f'SELECT {step} * i AS x, row_number() OVER (ORDER BY -i) AS n FROM range(4000000) t(i)'
query = f'SELECT sum(x * n) AS total FROM ({rows})'
for _ in range(2):
    print(db.sql(query)[0]['total'] // step, flush=True)
if child:
    os.wait()
"""
    children = [python(code, tmp_path / "test.duckdb") for _ in range(2)]
    n = 4_000_000
    assert [child.communicate()[0].split() for child in children] == [[str(n * (n * n - 1) // 6)] * 4] * 2
    assert [path.name for path in tmp_path.iterdir()] == ["test.duckdb"]


def test_a_lock_is_known_in_any_language(tmp_path, write):
    held = duckdb.IOException(f'IO Error: Cannot open file "{tmp_path}": Der Prozess kann nicht zugreifen.')
    assert failures.is_busy(held, write("held.duckdb", "x"), True) and not failures.is_busy(held, tmp_path, True)


def test_a_database_of_the_first_format_opens_whole(db, first_format):
    iris = db["iris"]
    assert iris.rows == 150 and db.check() == {"ok": True, "trees": 4, "compared_with_data": 2, "problems": []}
    assert [one["analysis"] for one in db.sql("FROM results ORDER BY job_id")] == ["compare", "mi", "represent", "tree"]
    assert iris.compare(by="species").work == "reused" and len(db.sql("FROM replicates")) == 2
    assert iris.transform("iris_lda").shape == (150, 2)
    db["wide"].delete("row_id < 3")
    assert db["wide"].tree(scale="none").work == "updated" and db.check()["ok"]


@pytest.mark.parametrize("name", ["inputs", "timelines", "dependences"])
def test_a_table_of_the_first_format_keeps_a_name_that_a_later_view_wants(db, first_format, outside, name):
    outside(f"ALTER TABLE iris RENAME TO {name}; UPDATE _ce_datasets SET table_name = '{name}' WHERE name = 'iris'")
    assert db["iris"].rows == 150 and len(db.sql(f"FROM {name}")) == 150 and db.check()["ok"]
