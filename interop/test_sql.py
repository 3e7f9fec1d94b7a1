"""The sql_database source against real servers."""

import contextlib
import json
import random
import socket
import threading
import time
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pytest
from conftest import Silt
from databases import PASSWORD, Database, db, mariadb, mariadb_server, postgres, postgres_server, sqlite  # noqa: F401
from deltalake import DeltaTable
from readers import READERS, by_delta_rs, pick
from servers import HOST

MOMENT = datetime(2024, 2, 29, 3, 4, 5, 678901, UTC)

# The source's type, a value as SQL spells it, Delta's type, and the value as it is read back.
Types = list[tuple[str, str, str, Any]]
COMMON: Types = [
    ("smallint", "-32768", "long", -32768),
    ("integer", "2147483647", "long", 2147483647),
    ("bigint", "-9223372036854775807", "long", -(2**63) + 1),
    ("double precision", "0.30000000000000004", "double", 0.1 + 0.2),
    ("decimal(10,2)", "-0.05", "decimal(10,2)", Decimal("-0.05")),
    ("varchar(20)", "'Größe 😀'", "string", "Größe 😀"),
    ("text", "''", "string", ""),
    ("date", "'1969-12-31'", "date", date(1969, 12, 31)),
    ("time(6)", "'23:59:58.000001'", "string", "23:59:58.000001"),
]
UUID = "123e4567-e89b-12d3-a456-426614174000"
WIDE = "1234567890123456789012345678.0000000001"
TYPES: dict[str, Types] = {
    "postgresql": [
        ("boolean", "true", "boolean", True),
        ("real", "1.5", "float", 1.5),
        ("numeric", "10000.000000001", "decimal(38,9)", Decimal("10000.000000001")),
        ("numeric(38,10)", WIDE, "decimal(38,10)", Decimal(WIDE)),
        ("numeric(78,0)", "1e30", "decimal(38,0)", 10**30),
        ("numeric(2,-3)", "12000", "decimal(5,0)", 12000),
        ("numeric(2,7)", "0.0000012", "decimal(7,7)", Decimal("0.0000012")),
        ("money", "12.34", "decimal(38,9)", Decimal("12.34")),
        ("char(3)", "'a'", "string", "a  "),
        ("bytea", r"'\x00ff'", "binary", b"\0\xff"),
        ("uuid", f"'{UUID}'", "string", UUID),
        ("json", """'{"b": 1, "a": [1.10]}'""", "string", '{"b":1,"a":[1.10]}'),
        ("jsonb", """'{"a": "é"}'""", "string", '{"a":"é"}'),
        ("integer[]", "'{{1,NULL},{3,4}}'", "string", "[[1,null],[3,4]]"),
        ("mood[]", "'{ok}'", "string", '["ok"]'),
        ("mood", "'ok'", "string", "ok"),
        ("pair", "(1,'x')", "string", '{"n":1,"s":"x"}'),
        ("price", "1.5", "decimal(6,2)", Decimal("1.5")),
        ("timestamp", "'2024-02-29 03:04:05.678901'", "timestamp", MOMENT),
        ("timestamptz", "'2024-02-29 12:04:05.678901'", "timestamp", MOMENT),
        ("time", "'24:00'", "string", "24:00:00.000000"),
        ("timetz", "'01:02:03.5+02'", "string", "01:02:03.5+02"),
        ("interval", "'1 month 2 days 3.5 seconds'", "string", "P1M2DT3.5S"),
        ("inet", "'192.0.2.0/24'", "string", "192.0.2.0/24"),
        ("inet", "'192.0.2.7'", "string", "192.0.2.7"),
        ("inet", "'2001:db8::1'", "string", "2001:db8::1"),
        ("cidr", "'192.0.2.7'", "string", "192.0.2.7/32"),
        ("int4range", "'[1,3)'", "string", "[1,3)"),
        ("bit(3)", "B'101'", "string", "101"),
    ],
    "mysql": [
        ("boolean", "2", "long", 2),
        ("float", "16777215", "float", 16777215.0),
        ("int unsigned", "4294967295", "long", 2**32 - 1),
        ("bigint unsigned", "18446744073709551615", "decimal(20,0)", 2**64 - 1),
        ("bigint unsigned", "7", "decimal(20,0)", 7),
        ("decimal(38,10)", WIDE, "decimal(38,10)", Decimal(WIDE)),
        ("decimal(6,2) zerofill", "0.5", "decimal(6,2)", Decimal("0.5")),
        ("bit(10)", "513", "long", 513),
        ("year", "2024", "long", 2024),
        ("blob", "x'00ff'", "binary", b"\0\xff"),
        ("varchar(5) character set latin1", "'é'", "string", "é"),
        ("uuid", f"'{UUID}'", "string", UUID),
        ("json", """'{"a":1}'""", "string", '{"a":1}'),
        ("enum('a','b')", "'b'", "string", "b"),
        ("set('a','b')", "'a,b'", "string", "a,b"),
        ("time(1)", "'-838:59:58.5'", "string", "-838:59:58.500000"),
        ("datetime(6)", "'2024-02-29 03:04:05.678901'", "timestamp", MOMENT),
        ("timestamp(6) null", "'2024-02-29 12:04:05.678901'", "timestamp", MOMENT),
    ],
    "sqlite": [
        ("boolean", "1", "boolean", True),
        ("blob", "x'00ff'", "binary", b"\0\xff"),
        ("json", """'{"a": 1}'""", "string", '{"a":1}'),
        ("datetime", "'2024-02-29T12:04:05.678901+09:00'", "timestamp", MOMENT),
        ("", "7", "long", 7),
    ],
}


def kind(database: Database) -> str:
    return database.url.split(":")[0].split("+")[0]


def declare(silt: Silt, url: str, **settings: object) -> None:
    settings = {"source": "sql_database", "connection": "db"} | settings
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    silt.configure(f"[connections.db]\nurl = {json.dumps(url)}\n[resources.t]\n{lines}")


def loaded(silt: Silt, *columns: str) -> list[tuple[Any, ...]]:
    return pick(by_delta_rs(silt.path("t")), *columns)


def version(silt: Silt) -> int:
    return DeltaTable(silt.path("t")).version()


def test_every_type_round_trips(silt: Silt, db: Database) -> None:
    types = COMMON + TYPES[kind(db)]
    if kind(db) == "postgresql":
        db("CREATE TYPE mood AS ENUM ('ok')", "CREATE TYPE pair AS (n int, s text)", "CREATE DOMAIN price AS numeric(6,2)")
    db(
        f"CREATE TABLE t (id integer PRIMARY KEY, {', '.join(f'c{i} {t[0]}' for i, t in enumerate(types))})",
        f"INSERT INTO t VALUES (1, {', '.join(t[1] for t in types)})",
        "INSERT INTO t (id) VALUES (2)",
    )
    declare(silt, db.url, write_disposition="merge")
    silt("run", env={"TZ": "America/Los_Angeles"})
    table = DeltaTable(silt.path("t"))
    assert (table.protocol().min_reader_version, table.protocol().min_writer_version) == (1, 2)
    stored = {field["name"]: field["type"] for field in json.loads(table.schema().to_json())["fields"]}
    for read in READERS:
        full, empty = sorted(read(silt.path("t")), key=lambda row: row["id"])
        found = [(t[0], stored[f"c{i}"], full[f"c{i}"], empty[f"c{i}"]) for i, t in enumerate(types)]
        assert found == [(t[0], t[2], t[3], None) for t in types]


@pytest.mark.parametrize(
    ("db", "declared", "value"),
    [
        ("postgres", "timestamptz", "infinity"),
        ("postgres", "date", "-infinity"),
        ("postgres", "date", "12345-01-01"),
        ("postgres", "numeric", "NaN"),
        ("postgres", "numeric", "0.00000000001"),
        ("mariadb", "date", "0000-00-00"),
        ("mariadb", "datetime", "2024-00-10 00:00:00"),
        ("mariadb", "decimal(65,0)", "9" * 65),
        ("sqlite", "integer", "abc"),
    ],
    indirect=["db"],
)
def test_a_value_that_delta_cannot_hold_names_its_hint(silt: Silt, db: Database, declared: str, value: str) -> None:
    db(f"CREATE TABLE t (v {declared})", f"INSERT INTO t VALUES ('{value}')")
    declare(silt, db.url)
    assert 'type_hints = { "v" = "text" }' in silt("run", code=3).stderr
    declare(silt, db.url, type_hints="v=text")
    silt("run")
    assert loaded(silt, "v") == [(value,)]


CURSORS = {
    "timestamp": [f"'2024-01-01 0{hour}:00:00.00000{hour}'" for hour in range(1, 5)],
    "instant": [f"'2024-01-01 0{hour}:00:00'" for hour in range(1, 5)],
    "date": [f"'2024-01-0{day}'" for day in range(1, 5)],
    "decimal(12,2)": ["-1", "0.1", "9.7", "10"],
    "real": ["0.1", "0.7", "0.9", "11"],
    "text": ["'A'", "'Z'", "'a'", "'é'' OR'"],
}


@pytest.mark.parametrize("name", CURSORS)
def test_a_cursor_with_a_limit_loads_each_row_once(silt: Silt, db: Database, name: str) -> None:
    special = {
        "postgresql": {"instant": "timestamptz", "text": 'text COLLATE "und-x-icu"'},
        "mysql": {"timestamp": "datetime(6)", "instant": "timestamp null", "real": "float"},
        "sqlite": {"instant": "datetime", "text": "text COLLATE NOCASE"},
    }
    a, b, c, d = CURSORS[name]
    db(f"CREATE TABLE t (id integer PRIMARY KEY, at {special[kind(db)].get(name, name)})")
    declare(silt, db.url, incremental_key="at", sql_limit=2)
    silt.env["TZ"] = "America/Los_Angeles"
    silt("run")
    db(f"INSERT INTO t VALUES (4, {b}), (3, {b}), (2, {b}), (1, {a})")
    silt("run")
    assert len(loaded(silt, "id")) == 2
    silt("run")
    db(f"INSERT INTO t VALUES (7, {d}), (6, {c}), (5, {b})")
    silt("run")
    silt("run")
    before = version(silt)
    silt("run")
    assert (loaded(silt, "id"), version(silt)) == ([(i,) for i in range(1, 8)], before)


def test_null_cursors_lag_and_backfill(silt: Silt, db: Database) -> None:
    db("CREATE TABLE t (id integer PRIMARY KEY, at integer)", "INSERT INTO t VALUES (1, NULL), (2, 10), (3, 20), (4, 30)")
    declare(silt, db.url, incremental_key="at", initial_value=20)
    assert "on_cursor_value_missing" in silt("run", code=3).stderr
    declare(silt, db.url, incremental_key="at", initial_value=20, lag=5, on_cursor_value_missing="exclude")
    silt("run")
    db("INSERT INTO t VALUES (5, 24), (6, 25)")
    silt("run")
    silt("run", "--interval-start", "10", "--interval-end", "20")
    assert loaded(silt, "id") == [(2,), (3,), (4,), (6,)]


def test_queries_actions_and_odd_names(silt: Silt, db: Database) -> None:
    table, column = ('`a.b"; c`', "`Due At`") if kind(db) == "mysql" else ('"a.b""; c"', '"Due At"')
    db(f"CREATE TABLE {table} ({column} integer, secret text)", f"INSERT INTO {table} VALUES (1, 'x'), (2, 'y')")
    declare(silt, db.url, source_table='"a.b""; c"', sql_exclude_columns="secret", incremental_key="due_at", page_size=1)
    silt("run")
    assert loaded(silt, "due_at", "secret") == [(1, None), (2, None)]
    action = f"CREATE TEMPORARY TABLE more AS SELECT {column} + 1 AS due_at FROM {table}"
    declare(silt, db.url, source_table="query:SELECT * FROM more -- new;", pre_actions=[action], incremental_key="due_at")
    silt("run")
    assert loaded(silt, "due_at") == [(1,), (2,), (3,)]


def test_init_and_a_star_find_every_table(silt: Silt, db: Database) -> None:
    db("CREATE TABLE keyed (a integer, b integer, PRIMARY KEY (b, a))", "CREATE TABLE loose (a integer)")
    db("INSERT INTO keyed VALUES (1, 1), (1, 2)", "INSERT INTO loose VALUES (1), (1)")
    schema = {"postgresql": "public", "mysql": db.url.rpartition("/")[2], "sqlite": "main"}[kind(db)]
    silt("init", "sql_database", "delta", "--url", db.url)
    with open(silt.folder / ".dlt/config.toml", "a") as config:
        config.write(f'[resources.all]\nsource = "sql_database"\nconnection = "db"\nsource_table = "{schema}.*"\n')
        config.write('table_name = "raw_*"\nwrite_disposition = "replace"\n')
    db("CREATE TABLE later (a integer)", "INSERT INTO later VALUES (1), (2)")
    silt("run")
    silt("run")
    assert [len(silt.rows(name)) for name in ("keyed", "loose", "raw_later")] == [2, 2, 2]
    assert "s3cret" not in (silt.folder / ".dlt/config.toml").read_text()
    assert [load["resource"] for load in json.loads(silt("run", "all", "--json").stdout)["loads"]] == ["raw_later"]


@contextlib.contextmanager
def cut_off(url: str, after: int) -> Iterator[str]:
    """A relay to the test's own server, which hangs up after that many bytes of an answer."""
    port = int(url.rpartition(":")[2].split("/")[0])

    def copy(source: socket.socket, sink: socket.socket) -> None:
        left = after
        with contextlib.suppress(OSError):
            while left > 0 and (data := source.recv(min(left, 1 << 16))):
                sink.sendall(data)
                left -= len(data)
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept(listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((HOST, port))
                for pair in ends, ends[::-1]:
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/")
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("db", ["postgres", "mariadb"], indirect=True)
def test_a_failure_changes_nothing_and_shows_no_password(silt: Silt, db: Database) -> None:
    db("CREATE TABLE t (id integer PRIMARY KEY, v text)", "INSERT INTO t VALUES (0, '')")
    declare(silt, db.url, incremental_key="id")
    silt("run")
    db("INSERT INTO t VALUES " + ", ".join(f"({i}, repeat('x', 100))" for i in range(1, 5000)))
    with cut_off(db.url, 200_000) as broken:
        for url, settings, code, message in [
            (db.url.replace("s3cret", "s3cret-wrong"), {}, 2, "connect to"),
            (db.url, {"source_table": "nowhere", "write_disposition": "merge"}, 2, "nowhere"),
            (db.url, {"sql_exclude_columns": ["vv"]}, 2, "did you mean v?"),
            (db.url, {"primary_key": "idd"}, 2, "did you mean id?"),
            (broken, {"page_size": 100}, 1, "read t from"),
        ]:
            declare(silt, url, incremental_key="id", **settings)
            error = silt("run", code=code).stderr
            assert message in error and "s3cret" not in error and version(silt) == 0
    declare(silt, db.url.replace("s3cret%2Fp%40ss%23word", PASSWORD), incremental_key="id")
    silt("run")
    assert len(loaded(silt, "id")) == 5000


@pytest.mark.parametrize("db", ["postgres", "mariadb"], indirect=True)
@pytest.mark.parametrize("disposition", ["append", "merge"])
def test_a_busy_table_ends_equal_after_killed_runs(silt: Silt, db: Database, disposition: str) -> None:
    db("CREATE TABLE t (id integer PRIMARY KEY, at integer NOT NULL, v integer)", "INSERT INTO t VALUES (0, 0, 0)")
    declare(silt, db.url, incremental_key="at", write_disposition=disposition)
    rng, stop = random.Random(1), threading.Event()

    def write() -> None:
        with db.connect() as cursor:
            n = 0
            while not stop.wait(0.002):
                n += 1
                cursor.execute(f"INSERT INTO t VALUES ({n}, {n // 7}, 0)")
                if disposition == "merge":
                    cursor.execute(f"UPDATE t SET at = {n // 7}, v = v + 1 WHERE id = {n * 7919 % (n // 2 + 1)}")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        started = time.monotonic()
        silt("run")
        whole = time.monotonic() - started
        for _ in range(15):
            process = silt.start("run")
            time.sleep(rng.uniform(0.2, 1.5) * whole)
            process.kill()
            process.communicate()
    finally:
        stop.set()
        writer.join()
    silt("run")
    source = sorted(db("SELECT id, at, v FROM t"), key=repr)
    assert len(source) > 20 and loaded(silt, "id", "at", "v") == source
