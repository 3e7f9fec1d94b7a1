"""pg_replication against a real server: the slot, the publication, and what goes wrong."""

import dataclasses
import json
import re
import shutil
import subprocess

from conftest import Silt
from databases import Database, Postgres, postgres, postgres_server, run_postgres  # noqa: F401
from deltalake import DeltaTable
from replicas import declare, differences, following, present, run_level, slots, wait_until
from servers import free_ports

TABLES = (
    "CREATE TABLE a (id int PRIMARY KEY, day date); CREATE TABLE b (id int PRIMARY KEY); "
    "INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)"
)


def published(db: Database) -> list[str]:
    return [name for (name,) in db("SELECT tablename FROM pg_publication_tables ORDER BY 1")]


def test_from_init_to_drop_slot(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    silt("init", "pg_replication", "--url", postgres.url)
    assert "2 tables can be followed" in silt("check").stdout
    assert slots(postgres) == {} and published(postgres) == []
    assert json.loads(silt("run", "--json").stdout)["loads"][0]["retained_wal_bytes"] >= 0
    assert "deletionVectors" in DeltaTable(silt.path("a")).protocol().reader_features
    assert postgres("SELECT puballtables FROM pg_publication") == [(False,)]
    run_level(silt, postgres, "--refresh")
    assert len(slots(postgres)) == 1
    silt("drop-slot", "db")
    assert slots(postgres) == {} and postgres("SELECT 1 FROM pg_publication") == []
    postgres("DELETE FROM a")
    for command in [["run"], ["run", "--follow"], ["check"]]:
        assert "--refresh" in silt(*command, code=2).stderr
    assert slots(postgres) == {} and published(postgres) == []
    run_level(silt, postgres, "--refresh")
    postgres("DELETE FROM b")
    assert "copied again" not in run_level(silt, postgres)


def test_no_table_is_published_whose_updates_would_fail(silt: Silt, postgres: Database) -> None:
    postgres(TABLES, 'CREATE TABLE "Bare" (n int)', "CREATE TABLE late (id int PRIMARY KEY DEFERRABLE)")
    postgres("CREATE TABLE v (n int, g int GENERATED ALWAYS AS (n) VIRTUAL); ALTER TABLE v REPLICA IDENTITY FULL")
    declare(silt, postgres)
    for command in ["check", "run"]:
        message = silt(command, code=2).stderr
        assert 'ALTER TABLE public."Bare" REPLICA IDENTITY FULL;' in message and "public.late" in message
        assert "public.v has REPLICA IDENTITY FULL and the virtual" in message
    assert slots(postgres) == {} and published(postgres) == []
    declare(silt, postgres, exclude_tables=["Bare", "late", "v"])
    silt("run")
    postgres("ALTER TABLE a DROP CONSTRAINT a_pkey", "INSERT INTO b VALUES (2)")
    assert "REPLICA IDENTITY FULL" in silt("run", code=2).stderr
    postgres("UPDATE a SET id = 5")
    assert published(postgres) == ["b"] and differences(silt, postgres, "b") == {}
    postgres("ALTER TABLE a REPLICA IDENTITY FULL")
    silt("run")
    assert differences(silt, postgres, "a") == {}


def test_what_others_have_made_is_used_and_left(silt: Silt, postgres: Database) -> None:
    name = "own_" + postgres.url.rpartition("/")[2]
    postgres(
        TABLES,
        """CREATE PUBLICATION "It's ours" FOR TABLE a""",
        f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')",
    )
    postgres("INSERT INTO a VALUES (2)")
    declare(silt, postgres, slot_name=name, pub_name="It's ours")
    assert "ADD TABLE public.b" in silt("run", code=2).stderr
    postgres("""ALTER PUBLICATION "It's ours" ADD TABLE b""")
    run_level(silt, postgres)
    postgres(
        """ALTER PUBLICATION "It's ours" DROP TABLE b""",
        "INSERT INTO b VALUES (2)",
        """ALTER PUBLICATION "It's ours" ADD TABLE b""",
    )
    assert "out of the publication" in run_level(silt, postgres)
    postgres("""ALTER PUBLICATION "It's ours" SET (publish = 'insert')""", "DELETE FROM b")
    assert "some kinds of change" in silt("run", code=2).stderr
    postgres("""ALTER PUBLICATION "It's ours" SET (publish = 'insert, update, delete, truncate')""")
    run_level(silt, postgres)
    silt("drop-slot", "shop")
    assert list(slots(postgres)) == [name] and published(postgres) == ["a", "b"]


def test_the_slot_moves_for_other_tables_and_for_nobody_else(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    declare(silt, postgres, source_table=["a"], max_latency="200ms")
    silt("run")
    with following(silt):
        postgres("INSERT INTO b SELECT generate_series(2, 1000)")
        end = present(postgres)
        wait_until(lambda: min(slots(postgres).values()) >= end)
        assert "another process" in silt("run", code=4).stderr
    assert DeltaTable(silt.path("a")).version() == 0
    silt("run")
    postgres(
        "INSERT INTO a VALUES (2)",
        f"SELECT pg_replication_slot_advance('{next(iter(slots(postgres)))}', pg_current_wal_flush_lsn())",
    )
    assert "--refresh" in silt("run", code=2).stderr


def test_a_second_process_takes_over(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    declare(silt, postgres, max_latency="200ms")
    silt("run")
    with following(silt) as first:
        wait_until(lambda: postgres("SELECT 1 FROM pg_replication_slots WHERE active AND database = current_database()"))
        with following(silt):
            for n in range(2, 5):
                postgres(f"INSERT INTO b VALUES ({n})")
                wait_until(lambda end=present(postgres): min(slots(postgres).values()) >= end)  # noqa: B008
                if n == 3:
                    first.kill()
                    first.wait()
    assert differences(silt, postgres) == {}


def test_a_table_that_has_been_out_of_a_published_schema_is_copied(silt: Silt, postgres: Database) -> None:
    postgres(TABLES, "CREATE SCHEMA away", "CREATE PUBLICATION p FOR TABLES IN SCHEMA public")
    declare(silt, postgres, pub_name="p")
    silt("run")
    postgres("ALTER TABLE a SET SCHEMA away", "DELETE FROM away.a", "ALTER TABLE away.a SET SCHEMA public")
    assert "public.b" not in run_level(silt, postgres)


def test_a_second_replica_does_not_take_the_slot(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    declare(silt, postgres, slot_name="one_" + postgres.url.rpartition("/")[2])
    silt("run")
    assert "slot_name" in silt("run", "--dataset-name", "other", code=4).stderr
    declare(silt, postgres)
    silt("run", "--dataset-name", "other")
    silt("run", "--dataset-name", "third")
    assert len(slots(postgres)) == 3


def test_a_failing_table_stops_holding_the_slot(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    for settings, runs in [({}, 1), ({"write_disposition": "append", "table_name": "log_*"}, 3)]:
        declare(silt, postgres, **settings)
        silt("run", "--refresh")
        postgres("UPDATE a SET day = 'infinity'", "UPDATE b SET id = id + 1")
        end = present(postgres)
        for run in range(runs):
            assert "infinity" in silt("run", code=3).stderr
            assert (min(slots(postgres).values()) >= end) == (run == runs - 1)
        postgres("UPDATE a SET day = NULL")
        assert "public.a was copied again" in silt("run").stdout
        assert settings or differences(silt, postgres) == {}
    assert sorted(row["_change_type"] for row in silt.rows("log_a")) == ["insert", "insert", "truncate"]
    assert len(silt.rows("log_b")) == 3


def test_a_table_that_was_restored_or_deleted_is_brought_level(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    declare(silt, postgres)
    silt("run")
    postgres("INSERT INTO a VALUES (2); INSERT INTO b VALUES (2)")
    silt("run")
    silt("restore", "a", "--version", "0")
    shutil.rmtree(silt.path("b"))
    run_level(silt, postgres)


def test_a_kill_during_the_copy_keeps_the_finished_tables(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    declare(silt, postgres)
    postgres(
        "CREATE TABLE slow AS SELECT i AS id, md5(i::text) AS v FROM generate_series(1, 600000) i; "
        "ALTER TABLE slow ADD PRIMARY KEY (id)"
    )
    with following(silt) as process:
        wait_until(lambda: any((silt.folder / "lake").glob("*/a/_silt/*.done")))
        process.kill()
        process.wait()
    postgres("UPDATE a SET id = 2; DELETE FROM slow WHERE id > 10")
    assert "public.a was copied again" not in run_level(silt, postgres)
    assert len(slots(postgres)) == 1


def test_another_server_or_another_history_is_noticed(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    with run_postgres() as other:
        other(TABLES)
        declare(silt, postgres)
        silt("run")
        declare(silt, other)
        assert "another server" in silt("run", code=2).stderr
        run_level(silt, other, "--refresh")
        other("ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()")
        for n in range(2, 5):
            other(f"INSERT INTO b VALUES ({n})", "SELECT pg_switch_wal()", "CHECKPOINT")
        assert "given up the slot" in silt("run", code=2).stderr
        other("ALTER SYSTEM RESET max_slot_wal_keep_size", "SELECT pg_reload_conf()")
        run_level(silt, other, "--refresh")
        other.control("stop")
        shutil.copytree(other.folder / "data", other.folder / "backup")
        other.control("start")
        other("INSERT INTO b SELECT generate_series(10, 10000)")
        silt("run")
        other.control("stop")
        shutil.rmtree(other.folder / "data")
        (other.folder / "backup").rename(other.folder / "data")
        for path in [other.folder / "data", *(other.folder / "data").rglob("*")] if other.user else []:
            shutil.chown(path, other.user)
        other.control("start")
        assert "restored" in silt("run", code=2).stderr


def test_the_replica_goes_on_after_a_failover(silt: Silt) -> None:
    with run_postgres() as primary:
        primary(TABLES, "SELECT pg_create_physical_replication_slot('standby', true)")
        (port,) = free_ports(1)
        url = primary.url.replace("+psycopg2", "")
        backup = [primary.programs / "pg_basebackup", "-d", url, "-D", "standby/data", "-R", "-S", "standby", "-c", "fast", "-N"]
        subprocess.run(backup, cwd=primary.folder, user=primary.user, check=True)
        standby = dataclasses.replace(primary, url=re.sub(r":\d+/", f":{port}/", primary.url), folder=primary.folder / "standby")
        standby.control("start", "-o", f"-p {port} -c hot_standby_feedback=on -c sync_replication_slots=on")
        try:
            declare(silt, primary)
            synced = "SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary"
            wait_until(lambda: silt("run") and primary("SELECT pg_log_standby_snapshot()") and standby(synced))
            primary("UPDATE a SET id = 2")
            silt("run")
            primary("INSERT INTO b VALUES (2)")
            primary.control("stop")
            standby.control("promote")
            standby("DELETE FROM b WHERE id = 1")
            declare(silt, standby)
            assert "copied again" not in run_level(silt, standby)
        finally:
            standby.control("stop", "-m", "immediate", check=False)
