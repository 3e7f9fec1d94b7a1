"""One Spark 3.5 with Delta 3.3.1 and Iceberg 1.10 for all tests that need it."""

import os
import subprocess
import sys
import time

import pytest
from conftest import CACHE, ROOT


def jars():
    folder = CACHE / "jars"
    if not all(list(folder.glob(f"{name}*.jar")) for name in ("delta-spark", "iceberg-spark", "postgresql")):
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        subprocess.run(
            ["mvn", "-q", "-B", "-f", ROOT / "interop/spark-jars.xml", goal, f"-DoutputDirectory={folder}"], check=True
        )
    return sorted(map(str, folder.glob("*.jar")))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ.update(TZ="UTC", SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    time.tzset()
    builder = SparkSession.builder.master("local[2]")
    for key, value in {
        "spark.driver.extraClassPath": os.pathsep.join(jars()),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC",
        "spark.driver.memory": "2g",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }.items():
        builder = builder.config(key, value)
    session = builder.getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    yield session
    session.stop()


def by_spark(spark, path, where="true", **options):
    return [row.asDict(recursive=True) for row in spark.read.format("delta").options(**options).load(path).where(where).collect()]
