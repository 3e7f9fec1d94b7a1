"""The Iceberg source, on tables that Spark and Iceberg's Java API wrote. Spark's own reading is the truth."""

import json
import random
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import pytest
from conftest import Silt
from databases import PASSWORD, Database, postgres_server  # noqa: F401
from deltalake import DeltaTable
from spark_session import spark  # noqa: F401

ON_READ = ", ".join(f"'write.{command}.mode' = 'merge-on-read'" for command in ("delete", "update", "merge"))


class Source:
    """The table shop.orders in a catalog of its own, and the resource t that reads it."""

    def __init__(self, spark: Any, silt: Silt, **options: str) -> None:
        self.spark, self.silt, self.catalog = spark, silt, f"c{uuid.uuid4().hex}"
        self.name = f"{self.catalog}.shop.orders"
        spark.conf.set(f"spark.sql.catalog.{self.catalog}", "org.apache.iceberg.spark.SparkCatalog")
        defaults = {"type": "hadoop", "warehouse": f"file:{silt.folder}/warehouse", "cache-enabled": "false"}
        for key, value in (defaults | options).items():
            spark.conf.set(f"spark.sql.catalog.{self.catalog}.{key}", value)
        # With its cache of equality deletes, Iceberg fails after a key has been promoted.
        spark.conf.set("spark.sql.iceberg.executor-cache.enabled", "false")
        self.place = 'url = "warehouse"'

    def __call__(self, *statements: str) -> list[Any]:
        for statement in statements:
            rows = self.spark.sql(statement.replace("$t", self.name).replace("$c", self.catalog)).collect()
        return list(rows)

    def declare(self, settings: str = "", table: str = "shop.orders") -> None:
        self.silt.configure(f'[resources.t]\nsource = "iceberg"\n{self.place}\nsource_table = {json.dumps(table)}\n{settings}')

    def assert_loaded(self, query: str = "SELECT * FROM $t") -> None:
        def spelt(frame: Any) -> list[str]:
            return sorted(frame.toJSON().collect())

        theirs = self.spark.sql(query.replace("$t", self.name))
        ours = self.spark.read.parquet(*DeltaTable(self.silt.path("t")).file_uris())
        assert ours.dtypes == theirs.dtypes
        assert spelt(ours) == spelt(theirs) != []

    def check(self, where: str = "true") -> None:
        self.declare(table=f"query:SELECT * FROM shop.orders WHERE {where}")
        self.silt("run", "--refresh")
        # Spelt so that Iceberg skips no file: its own skipping loses a NaN, which Spark takes to be above all numbers.
        self.assert_loaded(f"SELECT * FROM $t WHERE CAST(({where}) AS INT) + 1 = 2")

    def delete_equal(self, keys: list[dict[str, Any]], partition: str | None = None) -> None:
        """Commits an equality delete file, which Spark itself never writes. Without a partition it holds for all."""
        jvm = self.spark._jvm
        iceberg, array = jvm.org.apache.iceberg, self.spark.sparkContext._gateway.new_array
        table = iceberg.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, self.name)
        schema, ids = table.schema().select(list(keys[0])), array(jvm.int, len(keys[0]))
        for i, name in enumerate(keys[0]):
            ids[i] = table.schema().findField(name).fieldId()
        spec, value = table.specs().get(0), None
        if partition is not None:
            spec = table.spec()
            value = iceberg.data.GenericRecord.create(spec.partitionType())
            value.setField("part", partition)
        file = table.io().newOutputFile(f"{table.location()}/data/{uuid.uuid4()}.parquet")
        factory = iceberg.data.GenericAppenderFactory(table.schema(), spec, ids, schema, None)
        writer = factory.newEqDeleteWriter(
            iceberg.encryption.EncryptedFiles.plainAsEncryptedOutput(file), iceberg.FileFormat.PARQUET, value
        )
        for key in keys:
            record = iceberg.data.GenericRecord.create(schema)
            for name, item in key.items():
                record.setField(name, item)
            writer.write(record)
        writer.close()
        table.newRowDelta().addDeletes(writer.toDeleteFile()).commit()


@pytest.fixture
def source(spark: Any, silt: Silt) -> Source:
    return Source(spark, silt)


def insert(first: int, last: int) -> str:
    note = "IF(id % 5 = 0, NULL, concat('n', id % 4))"
    return (
        f"INSERT INTO $t (id, part, note) SELECT CAST(id AS INT), concat('p ', id % 3), {note} FROM range({first}, {last}, 1, 1)"
    )


@pytest.mark.parametrize(("version", "granularity"), [(2, "partition"), (2, "file"), (3, "file")])
def test_position_deletes_and_deletion_vectors(source: Source, version: int, granularity: str) -> None:
    properties = f"'format-version' = {version}, 'write.delete.granularity' = '{granularity}', {ON_READ}"
    source(
        f"""CREATE TABLE $t (id INT, part STRING, note STRING) USING iceberg PARTITIONED BY (part)
            TBLPROPERTIES ({properties}, 'write.parquet.row-group-size-bytes' = 100)""",
        insert(0, 1500),
        insert(1500, 1600),
        "DELETE FROM $t WHERE id % 7 = 0",
        "UPDATE $t SET note = 'new' WHERE id % 11 = 0",
    )
    assert source("SELECT * FROM $t.delete_files")
    source.check()
    source.check("id BETWEEN 700 AND 1550 AND part <> 'p 1'")


def test_equality_deletes(source: Source) -> None:
    rng = random.Random(1)
    source(
        "CREATE TABLE $t (id INT, part STRING, note STRING) USING iceberg",
        insert(0, 40),
        "ALTER TABLE $t ADD PARTITION FIELD part",
    )
    steps: list[Callable[[], object]] = [
        lambda: source(insert(20, 70)),
        lambda: source.delete_equal([{"id": i} for i in rng.sample(range(70), 10)]),
        lambda: source.delete_equal([{"id": i} for i in rng.sample(range(70), 30)], "p 1"),
        lambda: source.delete_equal([{"part": "p 2", "note": None}, {"part": "p 0", "note": "n1"}]),
    ]
    for step in steps * 2 + steps[:1]:
        step()
    source.check()
    source("ALTER TABLE $t ALTER COLUMN id TYPE BIGINT", "ALTER TABLE $t RENAME COLUMN note TO remark")
    source.check("id > 25")
    # The deletes need columns that the result does not have, and then one that the table has dropped.
    source("CREATE TABLE $c.shop.expected USING iceberg AS SELECT part FROM $t", "ALTER TABLE $t DROP COLUMN remark")
    source.declare('sql_exclude_columns = "id"')
    source.silt("run", "--refresh")
    source.assert_loaded(f"SELECT * FROM {source.catalog}.shop.expected")


def test_schemas_and_partitions_evolve(source: Source) -> None:
    source(
        f"""CREATE TABLE $t (id INT, a STRING, b STRING, ratio FLOAT, price DECIMAL(5, 2), at TIMESTAMP, gone STRING,
            info STRUCT<x: INT, y: STRING>, items ARRAY<STRUCT<n: INT>>, tags MAP<STRING, STRUCT<v: FLOAT>>)
            USING iceberg PARTITIONED BY (days(at), price) TBLPROPERTIES ({ON_READ})""",
        """INSERT INTO $t SELECT CAST(id AS INT), 'a', 'b', IF(id = 3, float('NaN'), id / 10), -1.25 * (id % 2),
            timestamp_seconds(id % 2 * 86400 - 1), 'old', struct(CAST(id AS INT), 'y'),
            array(struct(1), NULL), map('k', struct(0.1)) FROM range(0, 8, 1, 1)""",
        *(
            f"ALTER TABLE $t {change}"
            for change in (
                "RENAME COLUMN a TO c",
                "RENAME COLUMN b TO a",
                "RENAME COLUMN c TO b",
                "DROP COLUMN gone",
                "ADD COLUMNS (gone STRING, info.z DATE)",
                "RENAME COLUMN info.x TO w",
                "ALTER COLUMN info.y FIRST",
                "ALTER COLUMN id TYPE BIGINT",
                "ALTER COLUMN ratio TYPE DOUBLE",
                "ALTER COLUMN price TYPE DECIMAL(25, 2)",
                "ALTER COLUMN items.element.n TYPE BIGINT",
                "ALTER COLUMN tags.value.v TYPE DOUBLE",
            )
        ),
        "DELETE FROM $t WHERE id = 5",
        "ALTER TABLE $t DROP PARTITION FIELD days(at)",
        "ALTER TABLE $t ADD PARTITION FIELD bucket(4, id)",
        "INSERT INTO $t VALUES (5000000000, 'new', 'new', 0.1, 12345678901234567890.12, NULL, NULL, NULL, NULL, 'new')",
    )
    for where in (
        "true",
        "id < 3 OR gone IS NOT NULL",
        "ratio > 5",
        "price < 0 AND info.w >= 3",
        "at < '1970-01-01' AND a = 'b'",
    ):
        source.check(where)


def test_a_stream_skips_compactions_and_outlives_expiry(source: Source) -> None:
    source(
        f"""CREATE TABLE $t (id INT, part STRING, note STRING) USING iceberg
            TBLPROPERTIES ({ON_READ}, 'commit.manifest.min-count-to-merge' = 2)""",
        insert(0, 3),
        insert(3, 6),
        "CALL $c.system.expire_snapshots('shop.orders', TIMESTAMP '2100-01-01 00:00:00')",
    )
    source.declare('read_mode = "streaming"\nstream_from = "2001-01-01"')
    assert "have expired" in source.silt("run", code=2).stderr
    source.declare('read_mode = "streaming"\nstream_from = "earliest"')
    source.silt("run")
    compact = "CALL $c.system.rewrite_data_files(table => 'shop.orders', options => map('rewrite-all', 'true'))"
    source(insert(6, 9), compact, insert(9, 12))
    source.silt("run")
    source.assert_loaded()
    source("DELETE FROM $t WHERE id = 1")
    assert "skip_delete_snapshots" in source.silt("run", code=2).stderr


def test_layouts_of_the_hadoop_catalog(source: Source) -> None:
    properties = "'format-version' = 1, 'write.metadata.compression-codec' = 'gzip'"
    source(
        f"CREATE TABLE $t (id INT, part STRING, note STRING) USING iceberg TBLPROPERTIES ({properties})",
        insert(0, 3),
        insert(3, 6),
    )
    hint = source.silt.folder / "warehouse/shop/orders/metadata/version-hint.text"
    source.declare()
    for change in (lambda: None, lambda: hint.write_text("1"), hint.unlink):
        change()
        source.silt("run", "--refresh")
        assert sorted(row["id"] for row in source.silt.rows("t")) == list(range(6))
    (hint.parent / ".version-hint.text.crc").unlink()
    source("ALTER TABLE $t SET TBLPROPERTIES ('write.format.default' = 'orc')", insert(6, 7))
    assert "has the format ORC" in source.silt("run", code=1).stderr


def test_the_jdbc_catalog_of_java(spark: Any, silt: Silt, postgres_server: Database) -> None:
    address = urlsplit(postgres_server.fresh().url)
    uri = f"jdbc:postgresql://{address.hostname}:{address.port}{address.path}"
    login = {"jdbc.user": "silt", "jdbc.password": PASSWORD}
    source = Source(spark, silt, type="jdbc", uri=uri, **login)
    source.place = f"catalog_uri = '{uri}'\nproperties = '{json.dumps(login)}'"
    source("CREATE TABLE $t (id INT, part STRING, note STRING) USING iceberg PARTITIONED BY (part)", insert(0, 9))
    source.check()
