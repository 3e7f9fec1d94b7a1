"""pg_replication against a real server: the changes, and the DDL of which the stream says nothing."""

import pytest
from conftest import Silt
from databases import Database, postgres, postgres_server  # noqa: F401
from deltalake import DeltaTable
from readers import by_delta_rs, pick
from replicas import LARGE, VECTORS, declare, differences, run_level
from test_sql import COMMON, TYPES

SWAP = "ALTER TABLE t RENAME s TO z; ALTER TABLE t RENAME fancy TO s; ALTER TABLE t RENAME z TO fancy"


def test_values_are_those_of_sql_database(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (n int, s text); CREATE DOMAIN price AS numeric(6,2)")
    more = [
        ("float8", "'-Infinity'"),
        ("real", "0.1"),
        ("time", "'01:02:03.5'"),
        ("timestamptz[]", "ARRAY[now()]"),
        ("date", "'0001-01-01'"),
    ]
    more += [
        ("text[]", r"""ARRAY['a"b', 'c\d', 'NULL', NULL, '']"""),
        ("pair[]", "ARRAY[(1, 'x,y')::pair]"),
        ("bytea", "''"),
        ("jsonb", "'null'"),
    ]
    more += [("xml", """'<?xml version="1.0"?><a/>'""")]
    types = [kind[:2] for kind in COMMON + TYPES["postgresql"]] + more
    postgres(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{i} {name}' for i, (name, _) in enumerate(types))})")
    insert = f"INSERT INTO t VALUES (1, {', '.join(value for _, value in types)})"
    postgres(insert)
    declare(silt, postgres)
    silt("run")
    postgres(
        "CREATE TEMPORARY TABLE two AS SELECT * FROM t; UPDATE two SET id = 2; "
        "INSERT INTO t SELECT * FROM two; INSERT INTO t VALUES (3)"
    )
    assert "copied again" not in silt("run").stdout
    copied, streamed, empty = (
        {k: v for k, v in row.items() if k[0] == "c"} for row in sorted(by_delta_rs(silt.path("t")), key=lambda row: row["id"])
    )
    assert streamed == copied and None not in copied.values() and set(empty.values()) == {None}
    silt("diff")


@pytest.mark.parametrize("top", ["", VECTORS])
def test_each_kind_of_change(silt: Silt, postgres: Database, top: str) -> None:
    postgres(
        "CREATE TABLE t (id int PRIMARY KEY, n int, a text, b text)",
        f"INSERT INTO t SELECT i, 0, i || {LARGE}, i || {LARGE} FROM generate_series(1, 8) i",
        "CREATE TABLE bare (n int, a text); ALTER TABLE bare REPLICA IDENTITY FULL",
        f"INSERT INTO bare VALUES (1, 'x'), (1, 'x'), (1, 'x'), (NULL, NULL), (2, {LARGE})",
        "CREATE TABLE swapped (id int PRIMARY KEY DEFERRABLE, n int); ALTER TABLE swapped REPLICA IDENTITY FULL",
        "INSERT INTO swapped VALUES (1, 1), (2, 2)",
        "CREATE TABLE coded (id int PRIMARY KEY, code text NOT NULL UNIQUE); "
        "ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key",
        "INSERT INTO coded VALUES (1, 'a'), (2, 'b')",
        "CREATE TABLE parted (id int PRIMARY KEY, a text) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF parted DEFAULT",
        f"INSERT INTO parted VALUES (1, {LARGE}), (2, 'b'), (20, 'c')",
    )
    declare(silt, postgres, top)
    run_level(silt, postgres)
    for statements in [
        f"UPDATE t SET n = 1 WHERE id < 4; UPDATE t SET a = {LARGE} WHERE id = 2; "
        "UPDATE t SET n = 2 WHERE id = 2; DELETE FROM t WHERE id = 3",
        "UPDATE t SET id = 11 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 4; "
        "UPDATE t SET id = 4, a = NULL WHERE id = 11; UPDATE t SET n = 5",
        f"INSERT INTO t VALUES (9, 0, {LARGE}, {LARGE}); UPDATE t SET id = 10 WHERE id = 9; UPDATE t SET n = 7 WHERE id = 10",
        "DELETE FROM bare WHERE ctid = (SELECT min(ctid) FROM bare WHERE n = 1); UPDATE bare SET n = 3 WHERE n = 2 OR n IS NULL",
        "INSERT INTO bare VALUES (1, 'x'), (4, 'y'); DELETE FROM bare WHERE n = 4; UPDATE swapped SET id = 3 - id",
        "UPDATE coded SET id = 3 WHERE id = 1; DELETE FROM coded WHERE id = 2; "
        "UPDATE parted SET id = 30 WHERE id = 1; DELETE FROM parted WHERE id = 2",
        f"UPDATE t SET n = 8; TRUNCATE t, bare; INSERT INTO t VALUES (1, 1, {LARGE}); UPDATE t SET n = 9",
        "BEGIN; DELETE FROM t; SAVEPOINT s; INSERT INTO bare VALUES (5); ROLLBACK TO s; COMMIT",
    ]:
        postgres(statements)
        assert "copied again" not in run_level(silt, postgres), statements
    versions = DeltaTable(silt.path("t")).version()
    assert "nothing to change" in run_level(silt, postgres)
    assert DeltaTable(silt.path("t")).version() == versions


def test_ddl_is_followed_and_costs_a_copy_only_where_it_must(silt: Silt, postgres: Database) -> None:
    postgres(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, n int, d numeric(4,1), m mood, s varchar(5))",
        "INSERT INTO t VALUES (1, 1, 1.5, 'ok', 'a'), (2, 2, 2.5, 'ok', 'b')",
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id)",
        *(f"CREATE TABLE p{n} PARTITION OF p FOR VALUES IN ({n}); INSERT INTO p VALUES ({n})" for n in range(3)),
    )
    declare(silt, postgres)
    run_level(silt, postgres)
    for copies, statements in [
        (False, "ALTER TABLE t ADD plain text"),
        (
            False,
            "UPDATE t SET plain = 'x' WHERE id = 1; ALTER TABLE t ALTER d TYPE numeric(9,1); "
            "UPDATE t SET d = 12345.5 WHERE id = 2",
        ),
        (False, "UPDATE t SET n = 3 WHERE id = 1; ALTER TABLE t DROP s; ALTER TYPE mood ADD VALUE 'sad'"),
        (False, "VACUUM FULL t"),
        (
            False,
            "CREATE TABLE p4 PARTITION OF p FOR VALUES IN (4); CREATE TABLE later (id int PRIMARY KEY); "
            "INSERT INTO later VALUES (1)",
        ),
        (True, "ALTER TABLE t ADD s text"),
        (True, "ALTER TABLE t ADD seven int DEFAULT 7; ALTER TABLE t ALTER seven DROP DEFAULT"),
        (True, "ALTER TABLE t ADD counted serial"),
        (True, "ALTER TABLE t ALTER n TYPE int USING n * 10"),
        (True, "ALTER TABLE t ALTER n TYPE text USING 'n' || n"),
        (True, "ALTER TABLE t RENAME plain TO fancy"),
        (True, "ALTER TABLE t RENAME fancy TO brief; UPDATE t SET brief = 'y'; ALTER TABLE t RENAME brief TO fancy"),
        (True, "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'"),
        (True, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (counted); UPDATE t SET id = 1"),
        (True, "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (seven * 2) STORED"),
        (False, "UPDATE t SET seven = 8"),
        (True, "ALTER TABLE t DROP twice, ALTER seven TYPE text"),
        (False, "UPDATE t SET seven = '007'"),
        (True, f"{SWAP}; UPDATE t SET s = 'swapped'; {SWAP}"),
        (True, "ALTER TABLE p DETACH PARTITION p2; DELETE FROM p2; ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2)"),
        (True, "CREATE TABLE p6 PARTITION OF p FOR VALUES IN (6); INSERT INTO p VALUES (6); COMMIT; TRUNCATE p6"),
        (True, "CREATE TABLE p7 PARTITION OF p FOR VALUES IN (7); INSERT INTO p VALUES (7); DROP TABLE p7"),
        (False, "INSERT INTO p VALUES (4), (6)"),
        (True, "DROP TABLE p0"),
        (True, "TRUNCATE p1"),
        (
            True,
            "CREATE TABLE p5 (id int PRIMARY KEY); INSERT INTO p5 VALUES (5); "
            "ALTER TABLE p ATTACH PARTITION p5 FOR VALUES IN (5)",
        ),
        (True, "DROP TABLE later; CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (2)"),
    ]:
        postgres(statements)
        assert ("copied again" in run_level(silt, postgres)) == copies, statements
    postgres("DROP TABLE later")
    assert "later has been dropped" in run_level(silt, postgres)


def test_a_new_column_comes_without_a_row(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    declare(silt, postgres, source_table="t", table_name="t")
    silt("run")
    postgres("ALTER TABLE t ADD v text")
    silt("run")
    assert by_delta_rs(silt.path("t"))[0]["v"] is None


def test_a_large_value_follows_a_column_that_was_renamed_in_the_lake(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id int PRIMARY KEY, n int, a text)", f"INSERT INTO t VALUES (1, 1, {LARGE})")
    declare(silt, postgres)
    silt("run")
    silt("alter", "t", "--rename-column", "a=body")
    postgres("UPDATE t SET n = 2")
    silt("run")
    assert pick(by_delta_rs(silt.path("t")), "n", "body") == postgres("SELECT n, a FROM t")


def test_a_namesake_takes_no_table(silt: Silt, postgres: Database) -> None:
    postgres("CREATE SCHEMA s; CREATE TABLE s.x (id int PRIMARY KEY); CREATE TABLE user_log (id int PRIMARY KEY)")
    declare(silt, postgres, source_table=["public.*", "s.*"])
    silt("run")
    postgres('CREATE TABLE x (id int PRIMARY KEY); CREATE TABLE "UserLog" (id int PRIMARY KEY)')
    postgres("INSERT INTO s.x VALUES (1); INSERT INTO user_log VALUES (1)")
    postgres('INSERT INTO x VALUES (2); INSERT INTO "UserLog" VALUES (2)')
    message = silt("run", code=2).stderr
    assert "public.x" in message and "UserLog" in message
    assert [pick(silt.rows(table), "id") for table in ("x", "user_log")] == [[(1,)], [(1,)]]


@pytest.mark.parametrize("disposition", ["merge", "append"])
def test_an_excluded_column_stays_so_under_a_new_name(silt: Silt, postgres: Database, disposition: str) -> None:
    postgres("CREATE TABLE t (id int PRIMARY KEY, pw text); INSERT INTO t VALUES (1, 'SECRET')")
    declare(silt, postgres, exclude_columns=["pw"], write_disposition=disposition)
    silt("run")
    postgres("ALTER TABLE t RENAME pw TO word; INSERT INTO t VALUES (2, 'SECRET')")
    assert "word" in silt("run", code=2).stderr
    declare(silt, postgres, exclude_columns=["pw"], rename_columns="word=pw", write_disposition=disposition)
    silt("run")
    assert pick(silt.rows("t"), "id", "pw", "word") == [(1, None, None), (2, None, None)]


def test_what_a_contract_has_discarded_comes_once_it_is_lifted(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    declare(silt, postgres)
    silt("run")
    declare(silt, postgres, schema_contract="discard_value")
    postgres("ALTER TABLE t ADD z int; UPDATE t SET z = 1")
    assert "discarded" in silt("run").stdout
    declare(silt, postgres)
    run_level(silt, postgres)


def test_a_log_of_changes(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id int PRIMARY KEY, n int, a text)", f"INSERT INTO t VALUES (1, 1, {LARGE}), (9, -1, NULL)")
    declare(silt, postgres, write_disposition="append", row_filter="n > 0")
    silt("run")
    postgres(
        "UPDATE t SET n = 2; UPDATE t SET id = 2 WHERE id = 1",
        "DELETE FROM t WHERE id = 2; TRUNCATE t; INSERT INTO t VALUES (3, 3), (4, 0)",
    )
    silt("run")
    silt("run")
    rows = sorted(by_delta_rs(silt.path("t")), key=lambda row: (row["_commit_version"], row["_change_sequence"]))
    assert [(row["_change_type"], row["id"], row["n"], row["_unchanged_columns"]) for row in rows] == [
        ("insert", 1, 1, None),
        ("update_postimage", 1, 2, "a"),
        ("update_postimage", 9, 2, None),
        ("delete", 1, None, None),
        ("insert", 2, 2, "a"),
        ("delete", 2, None, None),
        ("truncate", None, None, None),
        ("insert", 3, 3, None),
    ]


def test_shaping_and_masking(silt: Silt, postgres: Database) -> None:
    postgres(
        "CREATE TABLE t (id int PRIMARY KEY, n int, secret text, body text, pw text, g int GENERATED ALWAYS AS (n + 1) VIRTUAL)"
    )
    postgres(f"INSERT INTO t SELECT i, i, 'SECRET' || {LARGE}, {LARGE}, 'SECRET' || {LARGE} FROM generate_series(0, 3) i")
    settings = {"rename_columns": "body=Text", "row_filter": "n > 0", "add_columns": "secret=md5(secret),id=md5(id || '')"}
    declare(silt, postgres, exclude_columns=["pw"], **settings)
    assert "generated" in silt("run", code=2).stderr
    declare(silt, postgres, exclude_columns=["pw", "g"], **settings)
    silt("run")
    for copies, statements in [
        (False, "UPDATE t SET n = 5 WHERE id = 1; UPDATE t SET id = 7 WHERE id = 2; UPDATE t SET n = 0 WHERE id = 3"),
        (True, "UPDATE t SET n = 1 WHERE id = 0"),
    ]:
        postgres(statements)
        assert ("copied again" in silt("run").stdout) == copies
        wanted = postgres("SELECT md5(id::text), n, md5(secret), body FROM t WHERE n > 0")
        assert pick(by_delta_rs(silt.path("t")), "id", "n", "secret", "text") == sorted(wanted, key=repr)
    assert not [path for path in (silt.folder / "lake").rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()]


def test_a_rejected_update_leaves_no_old_value_behind(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id int PRIMARY KEY, day date, a text)", f"INSERT INTO t VALUES (1, '2026-01-01', {LARGE})")
    declare(silt, postgres, on_bad_row="reject")
    silt("run")
    postgres(f"UPDATE t SET day = 'infinity', a = {LARGE}; INSERT INTO t VALUES (2)")
    assert "1 bad row rejected" in silt("run").stdout
    assert pick(by_delta_rs(silt.path("t")), "id") == [(1,), (2,)]
    postgres("UPDATE t SET day = '2026-01-02'")
    run_level(silt, postgres)


def test_a_transaction_larger_than_memory(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id int PRIMARY KEY, n int, a text); CREATE TABLE u (id int PRIMARY KEY)")
    # The commit takes longer than the server waits for a word.
    postgres(f"ALTER DATABASE {postgres.url.rpartition('/')[2]} SET wal_sender_timeout = '2s'")
    declare(silt, postgres, 'memory_limit = "64MiB"\n')
    silt("run")
    postgres(
        f"INSERT INTO u VALUES (1); INSERT INTO t SELECT i, 0, i || {LARGE} FROM generate_series(1, 15000) i; UPDATE t SET n = 1"
    )
    assert "copied again" not in silt("run").stdout
    assert differences(silt, postgres) == {}
    assert DeltaTable(silt.path("t")).version() == 1
