"""Spark 4 with Delta 4, in one process of its own, since it cannot share a Python with Spark 3.5."""

import functools
import os
import sys
from pathlib import Path
from typing import Any

from older_peers import CACHE, process_with

PYSPARK = ("pyspark==4.2.0", "py4j==0.10.9.9")
JARS = ("delta-spark_4.2_2.13", "delta-storage", "delta-kernel-api")
DELTA = "4.4.1"


def sql(*statements: str) -> list[dict[str, Any]]:
    """Runs the statements, and returns the rows of the last."""
    return process_with(PYSPARK).submit(_sql, _jars(), statements).result()


def stop() -> None:
    process_with(PYSPARK).shutdown()


@functools.cache
def _jars() -> tuple[Path, ...]:
    from servers import install

    folder = CACHE / f"delta-{DELTA}"
    copy = ["mvn", "-q", "-B", "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy", f"-DoutputDirectory={folder}"]
    return tuple(install(folder / f"{name}-{DELTA}.jar", [*copy, f"-Dartifact=io.delta:{name}:{DELTA}"]) for name in JARS)


def _sql(jars: tuple[Path, ...], statements: tuple[str, ...]) -> list[dict[str, Any]]:
    try:
        results = [_session(jars).sql(statement) for statement in statements]
        return [row.asDict(recursive=True) for row in results[-1].collect()]
    except Exception as error:
        # Spark's own errors cannot leave the process.
        raise RuntimeError(str(error)[:4000]) from None


@functools.cache
def _session(jars: tuple[Path, ...]) -> Any:
    from pyspark.sql import SparkSession

    os.environ.update(TZ="UTC", SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.environ.pop("SPARK_HOME", None)
    builder = SparkSession.builder.master("local[2]")
    for key, value in {
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(CACHE / "spark4-warehouse"),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }.items():
        builder = builder.config(key, value)
    session = builder.getOrCreate()
    assert session.version.startswith("4.")
    session.sparkContext.setLogLevel("ERROR")
    return session
