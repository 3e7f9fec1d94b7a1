"""pgbench and random DDL run while silt is killed and the server restarted. SILT_KILLS sets how often."""

import os
import random
import subprocess
import threading
import time

import psycopg2
import pytest
import sqlalchemy
from conftest import Silt
from databases import Database, run_postgres
from replicas import LARGE, VECTORS, declare, following, run_level, slots, wait_until

OLDEST = "10"


def statement(rng: random.Random, columns: list[str]) -> str:
    name, old, key = f"c{rng.randrange(8)}", rng.choice(columns or ["none"]), rng.randrange(50)
    table = f"extra{rng.randrange(3)}"
    changes = [
        f"INSERT INTO wild (id, n, body) VALUES ({key}, 0, {LARGE}) ON CONFLICT (id) DO UPDATE SET n = wild.n + 1",
        f"UPDATE wild SET id = id + 50 WHERE id = {key}; UPDATE wild SET id = id - 50 WHERE id = {rng.randrange(50, 100)}",
        f"UPDATE wild SET {old} = {key} WHERE id % 3 = {key % 3}",
        f"DELETE FROM wild WHERE id % 50 = {key}",
        f"INSERT INTO {table} VALUES ({key})",
        "DELETE FROM pgbench_history WHERE aid % 97 = 0",
    ]
    ddl = [
        f"ALTER TABLE wild ADD {name} int",
        f"ALTER TABLE wild ADD {name} int DEFAULT {key}",
        f"ALTER TABLE wild DROP {old}",
        f"ALTER TABLE wild RENAME {old} TO {name}",
        f"ALTER TABLE wild ALTER {old} TYPE bigint USING {old} + 1",
        f"CREATE TABLE {table} (id int PRIMARY KEY)",
        f"TRUNCATE {rng.choice([table, 'wild', 'pgbench_history'])}",
        f"DROP TABLE {table}",
    ]
    return rng.choice(ddl if rng.random() < 0.15 else changes)


def disturb(db: Database, stop: threading.Event) -> None:
    rng = random.Random(1)
    while not stop.wait(0.02):
        try:
            columns = db("SELECT attname FROM pg_attribute WHERE attrelid = 'wild'::regclass AND attname LIKE 'c_' ORDER BY 1")
            db(statement(rng, [name for (name,) in columns]))
        except (psycopg2.Error, sqlalchemy.exc.OperationalError):
            # A statement need not suit the present columns, and the server may be down.
            continue


@pytest.mark.parametrize("version", [OLDEST, ""])
def test_every_table_ends_equal(silt: Silt, version: str) -> None:
    rng, kills = random.Random(2), int(os.environ.get("SILT_KILLS", "5"))
    with run_postgres(version) as db:
        pgbench = [db.programs / "pgbench", db.url.replace("+psycopg2", "")]
        subprocess.run([pgbench[0], "-iq", pgbench[1]], check=True, capture_output=True)
        db("ALTER TABLE pgbench_history REPLICA IDENTITY FULL, ALTER mtime TYPE timestamptz")
        db("CREATE TABLE wild (id int PRIMARY KEY, n int, body text)")
        declare(silt, db, VECTORS if version else "", max_latency="300ms")
        stop = threading.Event()
        ddl = threading.Thread(target=disturb, args=(db, stop))
        ddl.start()
        try:
            for kill in range(kills):
                load = [pgbench[0], "-n", "-c2", "-R300", "-T600", pgbench[1]]
                with (
                    subprocess.Popen(load, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as bench,
                    following(silt) as process,
                ):
                    time.sleep(rng.uniform(0.2, 4))
                    if kill % 5 in (2, 3):
                        db.control("restart", "-m", "fast" if kill % 5 == 2 else "immediate")
                        db("UPDATE pgbench_branches SET bbalance = bbalance + 1")
                        wait_until(lambda: db("SELECT 1 FROM pg_replication_slots WHERE active"))
                    bench.kill()
                    assert process.poll() is None
                    process.kill()
                    process.wait()
        finally:
            stop.set()
            ddl.join()
        run_level(silt, db)
        assert len(slots(db)) == 1
        assert "pgbench_accounts was copied again" not in (silt.folder / "follow.log").read_text()
