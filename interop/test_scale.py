"""One load as many tasks: on a Spark standalone cluster, and from real databases."""

import contextlib
import gzip
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyspark
import pytest
from conftest import ROOT, Silt
from databases import Database, db, mariadb, mariadb_server, postgres, postgres_server, sqlite  # noqa: F401
from deltalake import DeltaTable, QueryBuilder
from servers import HOST, SECRET_KEY, Server, aws_client, free_ports, moto, serve  # noqa: F401

SPARK = Path(pyspark.__file__).parent
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SPARK_ENV = {
    "SPARK_HOME": str(SPARK),
    "SPARK_LOCAL_IP": HOST,
    "SPARK_SCALA_VERSION": "2.12",
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM,
    "SPARK_DAEMON_MEMORY": "256m",
}


@pytest.fixture
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The URL of a master with two workers of one core each."""
    port, page, *worker_pages = free_ports(4)
    url = f"spark://{HOST}:{port}"

    def daemon(name: str, page: int, *args: str) -> list[str | Path]:
        env = [f"{key}={value}" for key, value in SPARK_ENV.items()]
        main = f"org.apache.spark.deploy.{name.lower()}.{name}"
        return ["env", *env, SPARK / "bin/spark-class", main, "--host", HOST, "--webui-port", str(page), *args]

    def has_workers(count: int) -> None:
        with urllib.request.urlopen(f"http://{HOST}:{page}/json/") as status:
            assert json.load(status)["aliveworkers"] == count

    with contextlib.ExitStack() as running:
        # The master comes up alone: a worker picks a port at random, and may take one of the master's.
        master = daemon("Master", page, "--port", str(port))
        running.enter_context(serve(master, tmp_path_factory.mktemp("master"), lambda: has_workers(0)))
        for worker_page, ready in zip(worker_pages, (lambda: None, lambda: has_workers(2)), strict=True):
            folder = tmp_path_factory.mktemp("worker")
            command = daemon("Worker", worker_page, "--cores", "1", "--memory", "1g", "--work-dir", str(folder), url)
            running.enter_context(serve(command, folder, ready))
        yield url


def staging_executors() -> Iterator[tuple[int, int, str]]:
    """The executors that descend from this test and in which silt stage is running, each with that process and its task."""
    processes = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
            processes[int(folder.name)] = parent, (folder / "cmdline").read_bytes()
    for stage, (_, command) in processes.items():
        pid, executor = stage, None
        while command.endswith(b"\0stage\0") and pid in processes and pid != os.getpid():
            if b"CoarseGrainedExecutorBackend" in processes[pid][1]:
                executor = pid
            pid = processes[pid][0]
        if executor and pid == os.getpid():
            with contextlib.suppress(OSError):
                yield executor, stage, Path(f"/proc/{stage}/fd/0").read_text()


def round_of(task: str) -> str:
    """The tasks of a merge's round share the file that describes them."""
    parsed = json.loads(task)
    return str(parsed["work"]["orders"]["file"] if "work" in parsed else parsed.get("round", 0))


def run_job(silt: Silt, cluster: str, *args: str) -> tuple[str, int]:
    """Kills an executor and its silt in each round. Returns the job's output, and the number of rounds."""
    submit: list[str | Path] = [SPARK / "bin/spark-submit", "--master", cluster, "--executor-memory", "512m"]
    submit += ["--driver-java-options", QUICK_JVM, "--conf", f"spark.executor.extraJavaOptions={QUICK_JVM}"]
    for setting in f"spark.driver.host={HOST}", f"spark.executorEnv.SPARK_LOCAL_IP={HOST}", "spark.ui.enabled=false":
        submit += ["--conf", setting]
    submit += [ROOT / "spark/silt_job.py", *args, "--binary", silt.binary]
    log, rounds, deadline = silt.folder / "job.log", set(), time.monotonic() + 480
    with log.open("w") as out:
        job = subprocess.Popen(submit, cwd=silt.folder, env=silt.env | SPARK_ENV, stdout=out, stderr=out, start_new_session=True)
    try:
        while job.poll() is None:
            assert time.monotonic() < deadline, log.read_text()[-4000:]
            for executor, stage, task in staging_executors():
                if round_of(task) not in rounds:
                    rounds.add(round_of(task))
                    for pid in executor, stage:
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
    told = log.read_text()
    assert job.returncode == 0, told[-4000:]
    assert len(set(re.findall(r"Lost executor (\d+)", told))) >= len(rounds) and SECRET_KEY not in told
    return told, len(rounds)


def test_spark_loses_an_executor_in_each_round(silt: Silt, cluster: str, moto: Server) -> None:
    server, rows, files = moto.fresh(), 12_000, 6
    s3, prefix = aws_client("s3", server.credentials["endpoint_url"]), server.url.removeprefix("s3://lake/")

    def land(name: str, objects: Iterable[dict[str, object]]) -> None:
        text = "".join(json.dumps(row) + "\n" for row in objects).encode()
        s3.put_object(Bucket="lake", Key=f"{prefix}/{name}", Body=gzip.compress(text) if name.endswith(".gz") else text)

    def read(name: str, column: str) -> tuple[int, list[int]]:
        table = DeltaTable(server.table(name), storage_options=server.storage_options)
        found = QueryBuilder().register("t", table).execute(f"SELECT {column} AS n FROM t").read_all()["n"].to_pylist()
        return table.version(), sorted(found)

    # The column "late" comes after the rows that the plan looks at, as a number in one task and as text in another.
    late: dict[int, dict[str, object]] = {2: {"late": 1}, 4: {"late": "one"}}
    for number in range(files):
        objects = ({"id": i, "n": i, "tags": [i]} | late.get(number, {}) for i in range(number * rows, (number + 1) * rows))
        land(f"landing/{number}.jsonl" + ".gz" * (number == 0), objects)
    changed = range(3, rows * files + 500, 7)
    land("changes/0.jsonl", ({"id": i, "n": -i, "tags": [-i]} for i in changed))
    silt.configure(
        f'[destination.delta]\nbucket_url = "{server.url}"\n[resources.events]\npath = "{server.url}/landing"\n'
        f'[resources.changes]\npath = "{server.url}/changes"\ntable_name = "events"\n'
        'write_disposition = "merge"\nprimary_key = "id"\n'
    )
    keys = "".join(f'{key} = "{value}"\n' for key, value in server.credentials.items())
    (silt.folder / "secrets.toml").write_text(f"[destination.delta.credentials]\n{keys}")

    told, rounds = run_job(silt, cluster, "events", "--tasks", str(files))
    assert "different types" in told and rounds == 2
    assert read("events", "n") == read("events__tags", "value") == (0, list(range(rows * files)))
    assert len(silt.rows("events", "--where", "late = 1")) == len(silt.rows("events", "--where", "late__v_text = 'one'")) == rows

    told, rounds = run_job(silt, cluster, "changes", "--tasks", "3")
    merged = sorted([-i for i in changed] + [i for i in range(rows * files) if i not in changed])
    assert rounds == 1 + told.count("the merge needs a round") == 6
    assert read("events", "n") == read("events__tags", "value") == (1, merged)

    told, rounds = run_job(silt, cluster, "--compact", "events", "--z-order", "id,n", "--target-size", "500KB", "--tasks", "3")
    assert "events: rewrote" in told and rounds == 1 and read("events", "n") == (2, merged)


def step(silt: Silt, command: str, given: str) -> str:
    done = subprocess.run([silt.binary, command], input=given, cwd=silt.folder, env=silt.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


KEYS = {
    "bigint": lambda i: str(i**5 - 1000),
    "varchar(40)": lambda i: f"'{'aBcDé_'[i % 6]}''{i}'",
    "decimal(30,4)": lambda i: f"{i}.25",
    "date": lambda i: f"'{1960 + i}-02-03'",
    "timestamp(6)": lambda i: f"'2024-01-01 00:00:00.{i:06}'",
    "uuid": lambda i: f"'{i * 2654435761 % 2**32:08x}-e89b-12d3-a456-{i:012x}'",
    "char(5)": lambda i: f"'{'aB'[i % 2]}{i}'",
}


def test_key_ranges_hold_each_row_once(silt: Silt, db: Database) -> None:
    for number, (declared, key) in enumerate(KEYS.items()):
        values = ", ".join(f"({key(i)}, {i}, '2024-01-{1 + i // 10:02} 10:00:00')" for i in range(60))
        db(
            f"CREATE TABLE t{number} (k {declared} PRIMARY KEY, n integer, at timestamp)",
            f"INSERT INTO t{number} VALUES {values}",
        )
    values = ", ".join(f"({i % 17 if i % 3 else 'NULL'}, {i}, '2024-01-01 10:00:00')" for i in range(60))
    db("CREATE TABLE keyless (k integer, n integer, at timestamp)", f"INSERT INTO keyless VALUES {values}")
    for name in "keyless", *(f"t{number}" for number in range(len(KEYS))):
        cursor = "" if name == "keyless" else 'incremental_key = "at"\ninitial_value = "2020-01-01"'
        silt.configure(f'[resources.{name}]\nsource = "sql_database"\nurl = "{db.url}"\n{cursor}')
        tasks = silt("plan", name, "--tasks", 5).stdout
        results = step(silt, "stage", tasks)
        assert [json.loads(line)["staged"]["tables"][0]["rows"] > 5 for line in results.splitlines()] == [True] * 5, name
        assert "s3cret" not in tasks + results
        step(silt, "commit", results)
        assert sorted(row["n"] for row in silt.rows(name)) == list(range(60)), name
        assert not cursor or "nothing to change" in step(
            silt, "commit", step(silt, "stage", silt("plan", name, "--tasks", 5).stdout)
        )


def test_tasks_share_the_snapshot_that_plan_holds(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (k integer PRIMARY KEY, n integer)", "INSERT INTO t SELECT i, i FROM generate_series(0, 59) i")
    postgres(f'ALTER DATABASE "{postgres("SELECT current_database()")[0][0]}" SET idle_in_transaction_session_timeout = 1000')
    silt.configure(f'[resources.t]\nsource = "sql_database"\nurl = "{postgres.url}"\n')
    command = [silt.binary, "plan", "t", "--tasks", "3", "--hold"]
    with subprocess.Popen(
        command, cwd=silt.folder, env=silt.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as plan:
        assert plan.stdout
        first, *others = plan.stdout.read().splitlines()
        results = step(silt, "stage", first)
        # One row moves into the range that has been read, and one out of it.
        postgres("UPDATE t SET k = -1 WHERE k = 50", "UPDATE t SET k = 100 WHERE k = 5", "DELETE FROM t WHERE k = 30")
        time.sleep(1.2)
        results += step(silt, "stage", "\n".join(others))
    assert plan.returncode == 0 and len(others) == 2
    step(silt, "commit", results)
    assert sorted((row["k"], row["n"]) for row in silt.rows("t")) == [(i, i) for i in range(60)]
    late = subprocess.run([silt.binary, "stage"], input=first, cwd=silt.folder, env=silt.env, capture_output=True, text=True)
    assert late.returncode == 4 and "snapshot is gone" in late.stderr, late.stderr
