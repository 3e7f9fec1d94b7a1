"""Spark finds and reads silt's tables by name, through the Hive metastore that PySpark bundles."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest
from conftest import ROOT
from servers import HOST, free_ports, moto, serve  # noqa: F401
from spark_session import jars

QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]

# The kind of catalog is fixed for a whole JVM, so this Spark has its own. It answers each line of SQL with a line of JSON.
SPARK = """
import json, sys
from pyspark.sql import SparkSession

builder = SparkSession.builder.master("local[2]").enableHiveSupport()
for key, value in json.loads(sys.argv[1]).items():
    builder = builder.config(key, value)
spark = builder.getOrCreate()
for statement in sys.stdin:
    try:
        answer = [list(row) for row in spark.sql(statement).collect()]
    except Exception as error:
        answer = {"error": str(error)[:3000]}
    print("answer", json.dumps(answer, default=str), flush=True)
"""


@pytest.fixture(scope="module")
def metastore(tmp_path_factory):
    folder, (port,) = tmp_path_factory.mktemp("metastore"), free_ports(1)
    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": folder / "warehouse",
    }
    command = ["java", *QUICK_JVM, "-cp", f"{Path(pyspark.__file__).parent}/jars/*"]
    command += [*(f"-D{key}={value}" for key, value in settings.items()), ROOT / "interop/Metastore.java", HOST, str(port)]
    with serve(command, folder, lambda: socket.create_connection((HOST, port)).close()):
        yield f"thrift://{HOST}:{port}"


@pytest.fixture(scope="module")
def sql(metastore, tmp_path_factory):
    settings = {
        "spark.hadoop.hive.metastore.uris": metastore,
        "spark.driver.extraClassPath": os.pathsep.join(jars()),
        "spark.driver.extraJavaOptions": " ".join(QUICK_JVM),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    # PySpark would join the gateway of another session that it finds in the environment.
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_GATEWAY")} | {"SPARK_LOCAL_IP": HOST}
    command, folder = [sys.executable, "-c", SPARK, json.dumps(settings)], tmp_path_factory.mktemp("spark")
    with subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as spark:

        def run(statement):
            print(statement, file=spark.stdin, flush=True)
            answer = json.loads(next(line for line in spark.stdout if line.startswith("answer ")).removeprefix("answer "))
            assert isinstance(answer, list), answer["error"]
            return answer

        yield run


def configure(silt, uri, database):
    silt.configure(f'[destination.delta]\ncatalog = {{ type = "hive", uri = "{uri}", database = "{database}", timeout = "2m" }}')


def outcomes(silt, *args, code=0):
    return {row["entry"]: row.get("outcome") for row in json.loads(silt("register", "--json", *args, code=code).stdout)}


def test_spark_reads_by_name_as_the_columns_change(silt, metastore, sql):
    (nobody,) = free_ports(1)
    configure(silt, f"thrift://{HOST}:{nobody},{metastore}", "shop")
    assert "will create the database shop" in silt("check").stdout
    rows = [{"id": 1, "region": "eu", "note": "x", "n": 7, "tags": ["a", "b"]}, {"id": "bad", "region": "us"}]
    done = silt.load("orders", rows, "--partition", "region", "--type-hints", "id=bigint", "--on-bad-row", "reject")
    assert "catalog" not in done.stdout + done.stderr
    assert "has the database shop" in silt("check").stdout
    assert sorted(row[1] for row in sql("SHOW TABLES IN shop")) == ["orders", "orders__tags", "orders_rejects"]
    assert sql("SELECT id, region FROM shop.orders WHERE region = 'eu'") == [[1, "eu"]]
    assert sql("SELECT value FROM shop.orders__tags ORDER BY 1") == [["a"], ["b"]]

    # The drop moves a number to a text's position, which the metastore refuses as a plain change.
    silt.load("orders", [{"id": 2, "region": "us", "total": 1.5}])
    assert "catalog" not in silt("alter", "orders", "--drop-column", "id", "--change-type", "n=string").stderr
    assert set(outcomes(silt).values()) == {"unchanged"}
    sql("REFRESH TABLE shop.orders")
    assert sql("SELECT region, n, total FROM shop.orders ORDER BY 1") == [["eu", "7", None], ["us", None, 1.5]]

    sql("DROP DATABASE shop CASCADE")
    assert len(silt.rows("orders")) == 2
    assert set(outcomes(silt).values()) == {"created"}


def test_types_and_names_that_hive_lacks(silt, metastore, sql):
    configure(silt, metastore, "odd")
    path = silt.folder / "a 100% odd place" / "Fact-Sales"
    values = "TIMESTAMP_NTZ '2024-01-02 03:04:05' AS At, map('k', array(1.50)) AS m, named_struct('A-b', 1Y, '2d', 2S) AS s"
    sql(f"INSERT OVERWRITE DIRECTORY '{silt.folder}/in' USING parquet SELECT {values}")
    assert "catalog" not in silt("load", "in", "--table-url", path, "--naming", "direct", "--max-table-nesting", "0").stdout
    assert sql("SELECT string(At), m['k'][0], s.`A-b` FROM odd.fact_sales") == [["2024-01-02 03:04:05", "1.50", 1]]


def test_entries_that_spark_has_made(silt, metastore, sql):
    for table in ("mine", "theirs"):
        silt.load(table, [{"id": table}])
    sql("CREATE DATABASE shared")
    for table in ("mine", "theirs"):
        sql(f"CREATE TABLE shared.{table} USING DELTA LOCATION '{silt.path('mine')}'")
    configure(silt, metastore, "shared")
    assert outcomes(silt, code=1) == {"shared.mine": "updated", "shared.theirs": None}
    assert "shared.theirs points to" in silt.load("theirs", [{"id": "more"}]).stdout
    assert sql("SELECT id FROM shared.mine UNION ALL SELECT id FROM shared.theirs") == [["mine"], ["mine"]]


def test_a_bucket_that_the_metastore_cannot_open(silt, metastore, moto):
    configure(silt, metastore, "remote")
    silt.env |= moto.fresh().env
    for row in ({"id": 1}, {"id": 2, "more": "x"}):
        assert "catalog" not in silt.load("t", [row]).stdout
        assert outcomes(silt) == {"remote.t": "unchanged"}
