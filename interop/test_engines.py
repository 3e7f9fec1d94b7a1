"""delta-rs and DuckDB read what silt writes, and silt writes to what delta-rs made."""

import datetime as dt
import json
import random
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from readers import READERS, by_delta_rs, by_duckdb, by_pyarrow, pick

UTC = dt.UTC

# Each column holds its extremes, an awkward value and a null.
TYPES = {
    "flag": pa.array([True, False, True, None]),
    "i8": pa.array([-128, 127, 0, None], pa.int8()),
    "i16": pa.array([-32768, 32767, 0, None], pa.int16()),
    "i32": pa.array([-(2**31), 2**31 - 1, 0, None], pa.int32()),
    "i64": pa.array([-(2**63) + 1, 2**63 - 1, 2**53 + 1, None]),
    "f32": pa.array([-1.5, 0.1, 0.0, None], pa.float32()),
    "f64": pa.array([-1e308, 0.1, 5e-324, None]),
    "odd": pa.array([float("inf"), float("nan"), 1.0, None]),
    "small": pa.array([Decimal("-999.99"), Decimal("0.01"), Decimal("1"), None], pa.decimal128(5, 2)),
    "medium": pa.array([Decimal("-99999999999999.9999"), Decimal("0.0001"), Decimal("1"), None], pa.decimal128(18, 4)),
    "wide": pa.array([Decimal("-" + "9" * 29 + ".000000001"), Decimal("1" * 25), Decimal("1"), None], pa.decimal128(38, 9)),
    "text": pa.array(["", "\U0010ffff" * 40, "z" * 200 + "é", None]),
    "raw": pa.array([b"", b"\xff\x00", b"a", None]),
    "day": pa.array([dt.date(1, 1, 1), dt.date(9999, 12, 31), dt.date(1969, 12, 31), None]),
    "moment": pa.array(
        [
            dt.datetime(1900, 1, 1, 0, 0, 0, 1, UTC),
            dt.datetime(2200, 1, 1, 0, 0, 0, 999, UTC),
            dt.datetime(1970, 1, 1, tzinfo=UTC),
            None,
        ]
    ),
    "wall": pa.array([dt.datetime(1969, 12, 31, 23, 59, 59, 999999), dt.datetime(2024, 1, 1, 0, 0, 0, 1), None, None]),
    "point": pa.array([{"x": 1, "in": {"y": "a"}}, {"x": None, "in": None}, {"x": -1, "in": {"y": None}}, None]),
    "list": pa.array([[[1], []], [], [None, [None]], None]),
    "map": pa.array([[("a", 1)], [], [("b", None)], None], pa.map_(pa.string(), pa.int64())),
}
FLAT = [name for name, column in TYPES.items() if not pa.types.is_nested(column.type)]


def load_arrow(silt, name, table, *args):
    path = silt.folder / f"{name}-{random.random()}.parquet"
    pq.write_table(table, path)
    silt("load", path, "-t", name, *args)


@pytest.mark.parametrize("copies", [1, 20_000], ids=["plain", "dictionary"])
def test_every_type_reads_back(silt, copies):
    table = pa.concat_tables([pa.table(TYPES)] * copies).combine_chunks()
    load_arrow(silt, "t", table)
    want = pick(table.to_pylist(), *TYPES)
    for read in [*READERS, by_pyarrow]:
        assert pick(read(silt.path("t")), *TYPES) == want, read.__name__


def literal(value):
    if isinstance(value, dt.datetime):
        return f"TIMESTAMP{'TZ' if value.tzinfo else ''} '{value.isoformat()}'"
    if isinstance(value, str | dt.date):
        return f"'{value}'"
    return str(value)


def test_a_filtered_read_loses_no_row(silt):
    table = pa.table({"id": [0, 1, 2, 3]} | {name: TYPES[name] for name in FLAT})
    for part in (table.slice(0, 1), table.slice(1, 2), table.slice(3)):
        load_arrow(silt, "t", part)
    path = silt.path("t")
    for name in set(FLAT) - {"raw"}:
        values = table[name].to_pylist()
        for read in READERS:
            assert 3 in [row["id"] for row in read(path, f'"{name}" IS NULL')], (name, read.__name__)
        for row, value in enumerate(values):
            if value is None or value != value:
                continue
            found = by_pyarrow(path, [(name, "=", table[name][row])])
            assert row in [r["id"] for r in found], (name, value)
            cast = {"f32": "FLOAT", "f64": "DOUBLE", "odd": "DOUBLE", "medium": "DECIMAL(18,4)", "wide": "DECIMAL(38,9)"}.get(
                name
            )
            text = f"CAST('{value}' AS {cast})" if cast else literal(value)
            assert row in [r["id"] for r in by_duckdb(path, f'"{name}" = {text}')], (name, value)
    assert pick(by_duckdb(path, "odd > 100"), "id") == [(0,), (1,)]


def test_statistics_are_exact_across_row_groups(silt):
    rng = random.Random(1)
    count = 60_000
    table = pa.table({
        "late": [None] * (count // 2) + [rng.randint(-(2**62), 2**62) for _ in range(count // 2)],
        "word": [f"{rng.random()}" for _ in range(count)],
        "few": [rng.choice([0.25, -3.5, 7.0]) for _ in range(count)],
    })  # fmt: skip
    load_arrow(silt, "t", table, "--memory-limit", "2MiB")
    (add,) = pa.table(DeltaTable(silt.path("t")).get_add_actions(flatten=True)).to_pylist()
    assert pq.ParquetFile(f"{silt.path('t')}/{add['path']}").num_row_groups > 2
    for name in table.column_names:
        values = table[name].drop_null().to_pylist()
        assert (add[f"min.{name}"], add[f"max.{name}"], add[f"null_count.{name}"]) == (
            min(values),
            max(values),
            count - len(values),
        )


AWKWARD = [
    None,
    "a/b",
    "a=b",
    "100%",
    "%2F",
    "a b",
    " a ",
    "a+b",
    "a~b",
    "a:b",
    "ü/名前😀",
    "..",
    "a\tb\n",
    "#?&'\"\\",
    "x" * 600,
]


def test_awkward_partition_values(silt):
    rows = [{"id": i, "_group": value} for i, value in enumerate(AWKWARD)]
    silt.load("t", [*rows, {"id": -1, "_group": ""}], "--partition", "_group")
    want = pick([*rows, {"id": -1}], "id", "_group")
    for read in [*READERS, by_pyarrow]:
        assert pick(read(silt.path("t")), "id", "_group") == want, read.__name__
    moved = [row | {"id": (row["id"] + 1) % len(rows)} for row in rows]
    silt.load("t", moved, "-w", "merge", "-k", "id")
    for read in READERS:
        assert pick(read(silt.path("t")), "id", "_group") == pick([*moved, {"id": -1}], "id", "_group")


@pytest.mark.parametrize("name", ["flag", "i8", "i64", "f32", "medium", "day", "moment", "wall"])
def test_typed_partition_values(silt, name):
    table = pa.table({"id": [0, 1, 2, 3], name: TYPES[name]})
    if name == "medium":
        table = table.slice(1)  # delta-rs 1.5 misreads a negative decimal partition value, also one of its own.
    load_arrow(silt, "t", table, "--partition", name)
    for read in READERS:
        assert pick(read(silt.path("t")), "id", name) == pick(table.to_pylist(), "id", name), read.__name__


def test_partition_transforms(silt):
    silt.load("t", [{"id": 34, "s": "iceberg", "at": "2024-05-17T23:30:00-02:00"}], "--partition",
              "year(at),month(at),day(at),hour(at),bucket(16, id),truncate(3, s)")  # fmt: skip
    columns = ["at_year", "at_month", "at_day", "at_hour", "id_bucket", "s_trunc"]
    protocol = DeltaTable(silt.path("t")).protocol()
    assert (protocol.min_reader_version, protocol.min_writer_version) == (1, 2)
    for read in READERS:
        assert pick(read(silt.path("t")), *columns) == [(2024, "2024-05", dt.date(2024, 5, 18), "2024-05-18-01", 3, "ice")]


FIRST = [{"id": i, "g": i // 4, "v": "old", "l": [i]} for i in range(8)]
SECOND = [{"id": 0, "g": 0, "v": "new", "l": [10, 11]}, {"id": 9, "g": 2, "v": "new"}]


@pytest.mark.parametrize("vectors", [False, True])
@pytest.mark.parametrize(
    ("args", "old", "new", "values"),
    [
        (["-w", "append"], range(8), [0, 9], [*range(8), 10, 11]),
        (["-w", "replace"], [], [0, 9], [10, 11]),
        (["-w", "merge", "-k", "id"], range(1, 8), [0, 9], [*range(1, 8), 10, 11]),
        (["--strategy", "insert-only", "-k", "id"], range(8), [9], range(8)),
        (["-w", "merge", "--merge-key", "g"], range(4, 8), [0, 9], [*range(4, 8), 10, 11]),
        (["--strategy", "delete-insert", "-k", "id", "--merge-key", "g"], range(4, 8), [0, 9], [*range(4, 8), 10, 11]),
        (["--strategy", "scd2"], range(8), [0, 9], [*range(8), 10, 11]),
    ],
)
def test_every_disposition(silt, vectors, args, old, new, values):
    silt.configure(f"[destination.delta.deltalake_configuration]\ndelta.enableDeletionVectors = {json.dumps(vectors)}")
    silt.load("t", FIRST, *args)
    silt.load("t", SECOND, *args)
    for read in READERS:
        assert sorted(pick(read(silt.path("t")), "v", "id")) == [("new", i) for i in new] + [("old", i) for i in old]
        assert sorted(row["value"] for row in read(silt.path("t__l"))) == list(values)


def test_delta_rs_reads_the_change_feed_and_checkpoints(silt):
    silt.configure("""[destination.filesystem]
deltalake_configuration = '{"delta.enableChangeDataFeed": "true", "delta.minWriterVersion": "7"}'""")
    for i in range(12):
        silt.load("t", [{"id": 1, "p": f"a {i}"}], "-w", "replace", "--partition", "p")
    silt.load("t", [{"id": 1, "p": "b"}, {"id": 2, "p": "b"}], "-w", "merge", "-k", "id")
    for version in range(10):
        (silt.folder / f"lake/silt_dataset/t/_delta_log/{version:020}.json").unlink()
    table = DeltaTable(silt.path("t"))
    assert table.protocol().min_writer_version == 7 and "changeDataFeed" in table.protocol().writer_features
    changes = pa.table(table.load_cdf(starting_version=12).read_all()).to_pylist()
    assert pick(changes, "_change_type", "id", "p") == [
        ("insert", 2, "b"),
        ("update_postimage", 1, "b"),
        ("update_preimage", 1, "a 11"),
    ]
    for read in READERS:
        assert pick(read(silt.path("t")), "id") == [(1,), (2,)]


def test_silt_writes_to_a_table_of_delta_rs(silt):
    made = pa.table({
        "ID": pa.array([1, 2, 3], pa.int32()),
        "price": pa.array([Decimal("1.50")] * 3, pa.decimal128(5, 2)),
        "tags": [["a"], [], None],
        "p": ["a b/c", "100%", None],
    })  # fmt: skip
    write_deltalake(silt.path("t"), made, partition_by=["p"])
    silt.load("t", [{"id": 4, "price": 2, "tags": ["x", "y"], "p": "a b/c"}])
    silt.load("t", [{"id": 1, "price": "3.25", "p": "100%", "extra": True}, {"id": 3}], "-w", "merge", "-k", "id")
    DeltaTable(silt.path("t")).delete('"ID" = 2')
    want = [
        (1, Decimal("3.25"), None, "100%", True),
        (3, None, None, None, None),
        (4, Decimal("2.00"), ["x", "y"], "a b/c", None),
    ]
    for read in READERS:
        assert pick(read(silt.path("t")), "ID", "price", "tags", "p", "extra") == want
    assert pick(silt.rows("t"), "ID") == [(1,), (3,), (4,)]


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "brotli", "lz4"])
def test_parquet_codecs(silt, codec):
    pq.write_table(pa.table({"id": range(5000)}), silt.folder / "t.parquet", compression=codec, data_page_version="2.0")
    silt("load", "t.parquet")
    assert [row["id"] for row in by_delta_rs(silt.path("t"))] == list(range(5000))


def test_parquet_of_other_writers(silt):
    moment = dt.datetime(2024, 1, 2, 3, 4, 5, 678901, UTC)
    frame = pd.DataFrame({
        "Big": pd.Series([2**64 - 1], dtype="uint64"),
        "kind": pd.Categorical(["a"]),
        "at": pd.Series([moment]).astype("datetime64[ns, UTC]"),
        "l": [[1, 2]],
    })  # fmt: skip
    frame.to_parquet(silt.folder / "pandas.parquet")
    pl.from_pandas(frame).write_parquet(silt.folder / "polars.parquet")
    duckdb.sql(f"COPY (FROM frame) TO '{silt.folder}/duck.parquet'")
    views = pa.Table.from_pandas(frame).set_column(1, "kind", pa.array(["a"], pa.string_view()))
    pq.write_table(views.set_column(3, "l", pa.array([[1, 2]], pa.large_list(pa.uint8()))), silt.folder / "views.parquet")
    pq.write_table(pa.Table.from_pandas(frame), silt.folder / "int96.parquet", use_deprecated_int96_timestamps=True)
    for name in ["pandas", "polars", "duck", "views", "int96"]:
        silt("load", f"{name}.parquet")
        assert by_delta_rs(silt.path(name)) == [{"big": Decimal(2**64 - 1), "kind": "a", "at": moment, "l": [1, 2]}], name


def test_duckdbs_json_and_intervals_are_text(silt):
    values = "'{\"a\":1}'::JSON AS doc, INTERVAL '14 months 2 days 1.5 seconds' AS span, [span, NULL] AS spans"
    duckdb.sql(f"COPY (SELECT {values}) TO '{silt.folder}/t.parquet'")
    silt("load", "t.parquet")
    assert by_delta_rs(silt.path("t")) == [{"doc": '{"a":1}', "span": "P14M2DT1.5S", "spans": ["P14M2DT1.5S", None]}]


def test_parquet_with_nothing_but_untyped_nulls(silt):
    pl.DataFrame({"v": [None]}).write_parquet(silt.folder / "t.parquet")
    assert "type_hints" in silt("load", "t.parquet", code=3).stderr
    silt("load", "t.parquet", "--type-hints", "v=text")
    silt("load", "t.parquet")
    assert by_delta_rs(silt.path("t")) == [{"v": None}] * 2
