"""What the SQL source does for a mirror: the keys of all rows, and row security."""

import json

import pytest
from conftest import Silt
from databases import Database, db, mariadb, mariadb_server, postgres, postgres_server, sqlite  # noqa: F401
from test_sql import declare, loaded


@pytest.mark.parametrize("table", ["t", "query:SELECT * FROM t"])
def test_the_keys_give_the_deletes(silt: Silt, db: Database, table: str) -> None:
    db("CREATE TABLE t (v integer, at integer, day date, code varchar(5), PRIMARY KEY (code, day))")
    db("INSERT INTO t VALUES " + ", ".join(f"(0, {n}, '2024-01-0{n}', 'é')" for n in range(1, 5)))
    declare(silt, db.url, source_table=table, strategy="mirror", incremental_key="at", primary_key="code,day", page_size=2)
    silt("run")
    # The cursor does not bring the second row, so its old value shows that only its key was read.
    db("DELETE FROM t WHERE at = 1", "UPDATE t SET v = 9 WHERE at = 2", "UPDATE t SET v = 1, at = 5 WHERE at = 3")
    silt("run")
    assert loaded(silt, "at", "v") == [(2, 0), (4, 0), (5, 1)]
    declare(silt, db.url, strategy="mirror", sql_limit=1)
    assert "sql_limit" in silt("run", code=2).stderr


@pytest.mark.parametrize("settings", [{}, {"incremental_key": "id"}, {"source_table": "query:SELECT * FROM t"}])
def test_row_security_does_not_empty_a_mirror(silt: Silt, postgres: Database, settings: dict[str, str]) -> None:
    role = "reader_" + postgres.url.rpartition("/")[2]
    postgres("CREATE TABLE t (id integer PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    postgres(f"CREATE ROLE {role}", f"GRANT SELECT ON t TO {role}")
    common = {"strategy": "mirror", "pre_actions": f"SET ROLE {role}"} | settings
    declare(silt, postgres.url, **common)
    assert "row security" not in silt("run").stdout
    postgres("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert "allow_empty" in silt("run", code=3).stderr
    assert loaded(silt, "id") == [(1,), (2,)]
    postgres("CREATE POLICY first ON t USING (id = 1)")
    assert "row security" in silt("run").stdout
    assert loaded(silt, "id") == [(1,)]
    postgres("DROP POLICY first ON t")
    declare(silt, postgres.url, allow_empty=True, **common)
    silt("run")
    assert loaded(silt, "id") == []


def test_a_value_that_delta_cannot_hold_is_a_reject(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id integer PRIMARY KEY, day date, n numeric(4,1))")
    postgres("INSERT INTO t VALUES (1, 'infinity', 1), (2, '2024-01-01', 2), (3, NULL, 'NaN')")
    declare(silt, postgres.url, strategy="mirror", on_bad_row="reject")
    silt("run")
    assert loaded(silt, "id") == [(2,)]
    raw = silt("cat", "t_rejects", "--columns", "raw", "--format", "raw").stdout
    assert [str(json.loads(line)[name]) for line, name in zip(raw.splitlines(), ["day", "n"], strict=True)] == ["infinity", "nan"]
