"""Tables of real servers that are more than they seem: inherited, partitioned, or with invisible columns."""

from conftest import Silt
from databases import Database, mariadb, mariadb_server, postgres, postgres_server  # noqa: F401
from test_sql import declare, loaded


def test_a_parents_key_does_not_span_its_heirs(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id integer PRIMARY KEY, v text)", "CREATE TABLE heir () INHERITS (t)")
    postgres("INSERT INTO t VALUES (1, 'a')", "INSERT INTO heir VALUES (1, 'b')")
    declare(silt, postgres.url, write_disposition="replace")
    silt("run")
    assert loaded(silt, "id", "v") == [(1, "a"), (1, "b")]
    declare(silt, postgres.url, write_disposition="merge")
    assert "primary_key" in silt("run", code=2).stderr


def test_a_partitioned_table_keeps_its_key(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (id integer PRIMARY KEY, v text) PARTITION BY RANGE (id)", "CREATE TABLE p PARTITION OF t DEFAULT")
    postgres("INSERT INTO t VALUES (1, 'a')")
    declare(silt, postgres.url, write_disposition="merge")
    silt("run")
    postgres("UPDATE t SET v = 'b'")
    silt("run")
    assert loaded(silt, "id", "v") == [(1, "b")]


def test_invisible_columns_load(silt: Silt, mariadb: Database) -> None:
    mariadb("CREATE TABLE t (my_row_id bigint AUTO_INCREMENT INVISIBLE PRIMARY KEY, v text, `a b` integer INVISIBLE DEFAULT 7)")
    mariadb("INSERT INTO t VALUES ('x'), ('x')")
    declare(silt, mariadb.url, write_disposition="merge")
    silt("run")
    silt("run")
    assert loaded(silt, "my_row_id", "v", "a_b") == [(1, "x", 7), (2, "x", 7)]


def test_a_false_boolean_or_bit_deletes_nothing(silt: Silt, mariadb: Database) -> None:
    mariadb("CREATE TABLE t (id integer PRIMARY KEY, flag boolean, one bit(1))", "INSERT INTO t VALUES (1, 0, 0), (2, 1, 1)")
    for column in "flag", "one":
        declare(silt, mariadb.url, write_disposition="merge", hard_delete=column)
        silt("run")
        assert loaded(silt, "id") == [(1,)]


def test_a_section_takes_the_place_of_its_table_and_of_no_namesake(silt: Silt, postgres: Database) -> None:
    postgres("CREATE SCHEMA crm", "CREATE SCHEMA masked", "CREATE TABLE orders (id integer)")
    postgres("CREATE TABLE crm.orders (id integer)", "CREATE TABLE crm.users (id integer, email text)")
    postgres("CREATE VIEW masked.users AS SELECT id FROM crm.users")
    declare(silt, postgres.url, source_table="crm.*", table_name="crm_*")
    with open(silt.folder / "config.toml", "a") as config:
        for name, table in ("orders", "orders"), ("users", "masked.users"):
            config.write(f'[resources.{name}]\nsource = "sql_database"\nconnection = "db"\nsource_table = "{table}"\n')
    silt("run")
    assert sorted(log.parent.name for log in silt.folder.glob("lake/*/*/_delta_log")) == ["crm_orders", "orders", "users"]
