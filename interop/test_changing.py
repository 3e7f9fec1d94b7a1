"""Spark, delta-rs and DuckDB read a table after each delete, update, alter and purge."""

import datetime as dt
import json
import sqlite3
from collections import Counter
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import parquet
from readers import by_delta_rs, by_duckdb, by_pyarrow, pick
from spark_session import by_spark, spark  # noqa: F401

FEATURES = {
    "plain": {},
    "vectors": {"delta.enableDeletionVectors": "true"},
    "mapping and row tracking": {"delta.columnMapping.mode": "name", "delta.enableRowTracking": "true"},
}


def version(silt, *command):
    result = json.loads(silt(*command, "--json").stdout)
    return result["tables"][0]["version"] if command[0] == "purge" else result["version"]


def files_with(folder, word):
    def holds(file):
        text = str(file.relative_to(folder)).encode() + (b"" if file.is_dir() else file.read_bytes())
        if file.suffix == ".parquet":
            text += repr(parquet.ParquetFile(file).read().to_pylist()).encode()
        elif file.suffix == ".zst":
            text += pa.input_stream(file, compression="zstd").read()
        return word.encode() in text

    return [file for file in Path(folder).rglob("*") if holds(file)]


@pytest.mark.parametrize("name", FEATURES)
def test_each_result_is_read(silt, spark, name):
    path, rows = silt.path("t"), [{"id": i, "v": f"{i}.5", "p": f"p {i % 2}", "x": "SECRET"} for i in range(8)]
    mapped = "delta.columnMapping.mode" in FEATURES[name]

    def check(*columns):
        for got in (by_spark(spark, path), by_delta_rs(path)):
            assert pick(got, *columns) == pick(rows, *columns)
        if mapped:  # DuckDB then reads partition values as null, whoever wrote them.
            columns = [column for column in columns if column not in DeltaTable(path).metadata().partition_columns]
        assert pick(by_duckdb(path), *columns) == pick(rows, *columns)

    def check_feed(since, *want):
        feeds = [by_spark(spark, path, readChangeFeed="true", startingVersion=since), silt.rows("t", "--changes-from", since)]
        if not mapped:  # delta-rs reads no feed under column mapping.
            feeds.append(pa.table(DeltaTable(path).load_cdf(starting_version=since).read_all()).to_pylist())
        for feed in feeds:
            assert pick(feed, "id", "_change_type") == sorted(want, key=repr)

    silt.load("t", rows, "--partition", "p")
    properties = FEATURES[name] | {"delta.enableChangeDataFeed": "true"}
    assert "raises the protocol" in silt("alter", "t", *(f"--set-property={k}={v}" for k, v in properties.items())).stderr

    since = version(silt, "delete", "t", "--where", "id = 2")
    silt("update", "t", "--set", "v='0.25'", "--set", "p=upper(p)", "--where", "id = 3")
    del rows[2]
    rows[2] |= {"v": "0.25", "p": "P 1"}
    check("id", "v", "p")
    check_feed(since, (2, "delete"), (3, "update_preimage"), (3, "update_postimage"))

    changes = ["--rename-column=v=amount", "--change-type=v=decimal(9,2)", "--drop-column=x", "--add-column=day=date"]
    since = version(silt, "alter", "t", *changes, "--add-constraint", "known=id >= 0", "--comment", "mended") + 1
    silt("update", "t", "--set", "day='2024-05-17'", "--where", "id = 0")
    rows = [row | {"amount": Decimal(row["v"]), "x": None, "day": None if row["id"] else dt.date(2024, 5, 17)} for row in rows]
    check("id", "amount", "p", "x", "day")
    check_feed(since, (0, "update_preimage"), (0, "update_postimage"))
    assert DeltaTable(path).metadata().description == "mended"
    with pytest.raises(Exception, match="known"):
        spark.sql(f"UPDATE delta.`{path}` SET id = -1")

    since = version(silt, "alter", "t", "--partition", "bucket(2, id),day") + 1
    silt("delete", "t", "--where", "id = 4")
    rows = [row for row in rows if row["id"] != 4]
    check("id", "amount", "p", "day")
    check_feed(since, (4, "delete"))

    assert files_with(silt.folder / "lake", "SECRET")
    since = version(silt, "purge", "t", "--force")
    assert not files_with(silt.folder / "lake", "SECRET")
    check("id", "amount", "p", "day")
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id = 5")
    silt.load("t", [{"id": 9, "v": "1.5"}])
    check_feed(since, (5, "delete"), (9, "insert"))
    assert pick(silt.rows("t", "--where", "id = 9"), "amount") == [("1.50",)]


def test_a_partition_column_gets_another_type(silt, spark):
    path = silt.path("t")
    silt.load("t", [{"id": 1, "p": "2.0"}, {"id": 2, "p": "none"}], "--partition", "p")
    assert '"none"' in silt("alter", "t", "--change-type", "p=double", code=3).stderr
    silt("update", "t", "--set", "p=null", "--where", "p = 'none'")
    silt("alter", "t", "--change-type", "p=double")
    for read in (by_delta_rs, by_duckdb, lambda *args: by_spark(spark, *args)):
        assert pick(read(path), "id", "p") == [(1, 2.0), (2, None)]
        assert pick(read(path, "p > 1"), "id") == [(1,)]


def test_a_table_of_spark_keeps_its_computed_columns_and_row_ids(silt, spark):
    path, delta_table = str(silt.folder / "t"), spark._jvm.io.delta.tables.DeltaTable

    def column(name, kind):
        return delta_table.columnBuilder(spark._jsparkSession, name).dataType(kind)

    table = delta_table.create(spark._jsparkSession).location(path).addColumn("id", "INT").addColumn("name", "STRING")
    table.addColumn(column("twice", "INT").generatedAlwaysAs("id * 2").build())
    table.addColumn(column("n", "LONG").generatedAlwaysAsIdentity().build())
    table.property("delta.enableRowTracking", "true").property("delta.enableDeletionVectors", "true").execute()
    rows = spark.createDataFrame([(1, "SECRET"), (2, "b"), (3, "c"), (4, "d")], "id int, name string")
    rows.coalesce(1).write.format("delta").mode("append").save(path)

    def identities():
        return {r.id: (r.n, r.row_id) for r in spark.sql(f"SELECT id, n, _metadata.row_id FROM delta.`{path}`").collect()}

    before = identities()
    silt("delete", path, "--where", "name = 'SECRET'")
    silt("update", path, "--set", "id=id * 10", "--where", "id = 2")
    assert "generated column" in silt("alter", path, "--drop-column", "id", code=2).stderr
    silt("alter", path, "--rename-column", "name=label")
    silt("purge", path, "--force")
    assert not files_with(path, "SECRET")
    assert identities() == {20: before[2], 3: before[3], 4: before[4]}
    assert pick(by_spark(spark, path), "twice", "label") == [(40, "b"), (6, "c"), (8, "d")]


def test_liquid_clustering_follows_an_alter(silt, spark):
    path = str(silt.folder / "t")
    spark.sql(f"CREATE TABLE delta.`{path}` (a int, b int) USING delta CLUSTER BY (a)")
    spark.sql(f"INSERT INTO delta.`{path}` VALUES (1, 2)")
    for change, want in [("--rename-column=a=c", ["c"]), ("--cluster-by=b,c", ["b", "c"])]:
        silt("alter", path, change)
        assert spark.sql(f"DESCRIBE DETAIL delta.`{path}`").first().clusteringColumns == want


def test_a_purge_takes_the_folders_of_a_partition(silt):
    path = silt.folder / "t"
    write_deltalake(path, pa.table({"id": [1, 2], "_who": ["SECRET", "b"]}), partition_by=["_who"])
    DeltaTable(path).delete("id = 1")
    DeltaTable(path).create_checkpoint()
    assert "nothing was changed" in silt("purge", path).stdout
    assert files_with(path, "SECRET")
    silt("purge", path, "--force")
    assert not files_with(path, "SECRET")
    write_deltalake(path, pa.table({"id": [3], "_who": ["c"]}), mode="append")
    assert pick(by_delta_rs(str(path)), "id") == [(2,), (3,)]


@pytest.mark.parametrize("how", ['write_disposition = "append"', 'strategy = "upsert"', 'strategy = "mirror"'])
def test_a_database_is_followed_after_its_key_and_cursor_are_renamed(silt, how):
    def execute(script):
        with closing(sqlite3.connect(silt.folder / "db.sqlite")) as db:
            db.executescript(script)

    execute("CREATE TABLE t (id INTEGER PRIMARY KEY, seq INTEGER, v TEXT); INSERT INTO t VALUES (1, 1, '1'), (2, 2, '2')")
    silt.configure(
        f'[resources.t]\nsource = "sql_database"\nurl = "sqlite:///db.sqlite"\nincremental_key = "seq"\nprimary_key = "id"\n{how}'
    )
    silt("run")
    silt("alter", "t", "--rename-column=id=key", "--rename-column=seq=place", "--change-type=v=int")
    execute("INSERT INTO t VALUES (3, 2, '3'), (4, 5, '4')")
    for _ in range(2):
        silt("run")
        assert Counter(map(str, silt.rows("t", "--columns", "key,place,v"))) == Counter(
            str({"key": key, "place": place, "v": key}) for key, place in [(1, 1), (2, 2), (3, 2), (4, 5)]
        )
    assert "id" not in by_pyarrow(silt.path("t"))[0]


def test_files_stay_loaded_and_their_headers_find_a_renamed_column(silt):
    silt.configure('[resources.t]\nsource = "files"\npath = "in/*.csv"')
    (silt.folder / "in").mkdir()
    (silt.folder / "in/1.csv").write_text("Id,Unit Price\n1,2\n2,3\n")
    silt("run")
    silt("alter", "t", "--rename-column", "unit_price=price", "--change-type", "price=double")
    silt("delete", "t", "--where", "id = 1")
    silt("purge", "t", "--force")
    (silt.folder / "in/2.csv").write_text("Id,Unit Price\n3,4.5\n")
    (silt.folder / "in/3.csv").write_text("Id,Price\n4,5.5\n")
    silt("run")
    assert pick(silt.rows("t"), "id", "price") == [(2, 3), (3, 4.5), (4, 5.5)]
