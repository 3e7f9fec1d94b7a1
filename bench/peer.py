"""The peers, each as the whole process that a user would run: peer.py JOB TABLE [ARGUMENT...]."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars
    import pyarrow


def with_dlt(table: str, source: str) -> None:
    import dlt

    def rows() -> Iterator[list[dict[str, Any]]]:
        # dlt's docs advise yielding pages, and parsing with its own JSON module.
        with open(source, "rb") as lines:
            while page := lines.readlines(1 << 20):
                yield [dlt.common.json.loadb(line) for line in page]

    path = Path(table)
    destination = dlt.destinations.filesystem(str(path.parent.parent))
    pipeline = dlt.pipeline("bench", str(path.parent.parent / "work"), destination=destination, dataset_name=path.parent.name)
    pipeline.run(rows(), table_name=path.name, table_format="delta")


def with_duckdb(table: str, source: str) -> None:
    import duckdb
    from deltalake import write_deltalake

    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")
    write_deltalake(table, connection.sql(f"FROM '{source}'").to_arrow_reader(122_880))


def read_with_polars(source: str) -> "polars.DataFrame":
    import polars as pl

    if source.endswith(".parquet"):
        frame = pl.read_parquet(source)
    elif source.endswith(".avro"):
        frame = pl.read_avro(source)
    elif source.endswith(".xlsx"):
        frame = pl.read_excel(source, engine="calamine").with_columns(pl.col("created_at").dt.replace_time_zone("UTC"))
    else:
        frame = pl.read_csv(source) if source.endswith(".csv") else pl.read_ndjson(source)
        frame = frame.with_columns(pl.col("created_at").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC"))
    return frame


def with_polars(table: str, source: str) -> None:
    from deltalake import write_deltalake

    write_deltalake(table, read_with_polars(source))


def with_polars_alone(table: str, source: str) -> None:
    """Polars writes the Parquet files itself here, in zstd."""
    read_with_polars(source).write_delta(table)


def with_pyarrow(table: str, source: str) -> None:
    from deltalake import write_deltalake
    from pyarrow import csv, parquet
    from pyarrow import json as arrow_json

    if source.endswith(".csv"):
        rows = csv.read_csv(source, convert_options=csv.ConvertOptions(strings_can_be_null=True))
    else:
        rows = parquet.read_table(source) if source.endswith(".parquet") else arrow_json.read_json(source)
    write_deltalake(table, rows)


def merge(table: str, source: str) -> None:
    from deltalake import DeltaTable
    from pyarrow import parquet

    merger = DeltaTable(table).merge(parquet.read_table(source), "t.id = s.id", source_alias="s", target_alias="t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def delete(table: str, condition: str) -> None:
    from deltalake import DeltaTable

    DeltaTable(table).delete(condition)


def compact(table: str, *z_order: str) -> None:
    from deltalake import DeltaTable, WriterProperties

    # Left to itself, delta-rs compacts to zstd, which takes longer.
    snappy = WriterProperties(compression="SNAPPY")
    if z_order:
        DeltaTable(table).optimize.z_order(list(z_order), writer_properties=snappy)
    else:
        DeltaTable(table).optimize.compact(writer_properties=snappy)


def describe(table: str) -> None:
    from deltalake import DeltaTable

    opened = DeltaTable(table)
    print(json.dumps({"version": opened.version(), "files": len(opened.file_uris())}))


def sql(table: str, url: str, backend: str) -> None:
    import dlt
    from dlt.sources.sql_database import sql_table

    path = Path(table)
    destination = dlt.destinations.filesystem(str(path.parent.parent))
    pipeline = dlt.pipeline("bench", str(path.parent.parent / "work"), destination=destination, dataset_name=path.parent.name)
    pipeline.run(sql_table(url, path.name, backend=backend), table_format="delta")  # type: ignore[arg-type]


def read_with_connectorx(url: str, query: str) -> "pyarrow.Table":
    import connectorx

    return connectorx.read_sql(url.replace("+psycopg2", ""), query, return_type="arrow", partition_on="id", partition_num=2)


def copy(table: str, url: str, query: str) -> None:
    from deltalake import write_deltalake

    write_deltalake(table, read_with_connectorx(url, query))


def mirror(table: str, url: str) -> None:
    from deltalake import DeltaTable

    rows = read_with_connectorx(url, "SELECT * FROM t")
    changed = " OR ".join(f"(t.{name} IS DISTINCT FROM s.{name})" for name in rows.column_names if name != "id")
    merger = DeltaTable(table).merge(rows, "t.id = s.id", source_alias="s", target_alias="t")
    merger.when_matched_update_all(changed).when_not_matched_insert_all().when_not_matched_by_source_delete().execute()


def consumer(table: str, server: str, topic: str, count: str) -> None:
    """Stores the same columns as silt, and commits every 500,000 records."""
    import polars as pl
    from confluent_kafka import Consumer, TopicPartition
    from deltalake import write_deltalake

    # By default the client pauses for a second whenever its queue is full.
    client = Consumer(
        {"bootstrap.servers": server, "group.id": "bench", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    )
    client.assign([TopicPartition(topic, partition, 0) for partition in client.list_topics(topic).topics[topic].partitions])
    left, frames = int(count), []
    while left:
        records = client.consume(min(left, 50_000))
        left -= len(records)
        rows = pl.read_ndjson(b"\n".join([record.value() or b"" for record in records]))
        frames.append(
            rows.with_columns(
                pl.col("created_at").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC"),
                _kafka__topic=pl.lit(topic),
                _kafka__partition=pl.Series([record.partition() for record in records]),
                _kafka__offset=pl.Series([record.offset() for record in records]),
                _kafka__key=pl.Series([record.key() for record in records]).cast(pl.String),
                _kafka__ts__value=pl.Series([record.timestamp()[1] * 1000 for record in records]).cast(pl.Datetime("us", "UTC")),
            )
        )
        if len(frames) == 10 or not left:
            write_deltalake(table, pl.concat(frames), mode="append")
            frames = []


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
