"""The variant type, between silt and Spark 4, delta-rs and DuckDB."""

import json
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
import spark4
from deltalake import DeltaTable
from older_peers import delta_scan
from readers import by_delta_rs

TEXTS = [
    '{"b":[1,2.50,{"x":null,"deep":{"er":[[]]}}],"a":"é\\n😀","":{},"A":false}',
    '{"wide":123456789012345678901234567890,"fine":-0.12345678901234567890123456789,"far":1e100,"long":-9223372036854775808}',
    '"123"',
    json.dumps("x" * 70_000),
    json.dumps({f"key{i}": [i] * (i % 3) for i in range(300)}),
    json.dumps(list(range(300))),
    "[]",
    "true",
    "-7",
]


@pytest.fixture(scope="module", autouse=True)
def _stop_spark():
    yield
    spark4.stop()


def exact(text):
    return None if text is None else json.loads(text, parse_float=Decimal)


def by_silt(silt, table):
    rows = [exact(line) for line in silt("cat", table, "--format", "jsonl").stdout.split("\n") if line]
    return {row["id"]: row for row in rows}


def by_spark(relation, *columns):
    selected = ", ".join(f"to_json({column}) AS {column}" for column in columns)
    return {row["id"]: [exact(row[c]) for c in columns] for row in spark4.sql(f"SELECT id, {selected} FROM {relation}")}


def values(rows, *columns):
    return {key: [row[column] for column in columns] for key, row in rows.items()}


def load(silt, texts, *args):
    path = silt.folder / "rows.jsonl"
    path.write_text("".join(f'{{"id":{key},"v":{text}}}\n' for key, text in texts.items()))
    silt("load", path, "-t", "t", *args)


def live_files(path):
    added = [json.loads(line) for log in sorted(Path(path).glob("_delta_log/*.json")) for line in log.read_text().splitlines()]
    live = {a["add"]["path"] for a in added if "add" in a} - {a["remove"]["path"] for a in added if "remove" in a}
    return [Path(path) / name for name in live]


def test_other_engines_read_what_silt_writes(silt):
    silt.env["DESTINATION__DELTA__DELTALAKE_CONFIGURATION"] = '{"delta.enableChangeDataFeed": "true"}'
    texts = dict(enumerate([*TEXTS, "null"]))
    load(silt, texts, "--type-hints", "v=variant")
    load(silt, {50: "1", 51: "2"})
    load(silt, {50: '{"new":true}'}, "-w", "merge", "-k", "id")
    silt("update", "t", "--set", "v='[\"set\"]'", "--where", "id = 8")
    silt("delete", "t", "--where", "id = 51")
    silt("maintain")
    want = {key: [exact(text)] for key, text in (texts | {50: '{"new":true}', 8: '["set"]'}).items()}
    path = silt.path("t")
    assert values(by_silt(silt, "t"), "v") == want
    assert by_spark(f"delta.`{path}`", "v") == want
    found = (
        "SELECT variant_get(v, '$.b[1]', 'string') b, variant_get(v, '$.key299[1]', 'int') k FROM delta.`{}` WHERE id IN (0, 4)"
    )
    assert {(row["b"], row["k"]) for row in spark4.sql(found.format(path))} == {("2.5", None), (None, 299)}
    assert spark4.sql(f"SELECT id FROM delta.`{path}` WHERE v IS NULL") == [{"id": 9}]
    changes = spark4.sql(f"SELECT _change_type kind, to_json(v) v FROM table_changes_by_path('{path}', 2, 2)")
    assert {row["kind"]: row["v"] for row in changes} == {"update_preimage": "1", "update_postimage": '{"new":true}'}

    assert "variantType" in DeltaTable(path).protocol().reader_features
    # delta-rs hands out the two binary parts.
    stored = {row["id"]: row["v"] for row in by_delta_rs(path)}
    assert stored.keys() == want.keys() and stored[9] is None and stored[2]["value"] == b"\x0d123"
    plain = {key: value for key, value in want.items() if key != 1}
    rows = delta_scan(path, "id <> 1", "id, v::JSON AS v").to_pylist()
    assert {row["id"]: [exact(row["v"])] for row in rows} == plain
    rows = duckdb.execute("SELECT id, v::JSON FROM read_parquet(?) WHERE id <> 1", [list(map(str, live_files(path)))]).fetchall()
    assert {key: [exact(text)] for key, text in rows} == plain


def test_silt_merges_into_a_table_with_the_defaults_of_spark_4(silt):
    table = f"delta.`{silt.path('t')}`"
    spark4.sql(
        f"""CREATE TABLE {table} (id BIGINT, v VARIANT, s STRUCT<w: VARIANT>, l ARRAY<VARIANT>, m MAP<STRING, VARIANT>)
            USING delta""",
        f"""INSERT INTO {table} SELECT id, v, named_struct('w', v), array(v, parse_json('[1]')), map('k', v)
            FROM (SELECT id, parse_json(format_string('{{"n":%d,"o":{{"p":[1.5]}}}}', id)) v FROM range(0, 4, 1, 1))""",
    )
    row = {"id": 1, "v": ["x", {"y": 2}], "s": {"w": "text"}, "l": [{"a": 1}, 2], "m": {"k": {"z": []}}}
    silt.load("t", [row, row | {"id": 9}], "-w", "merge", "-k", "id")
    want = {}
    for key in (0, 2, 3):
        v = {"n": key, "o": {"p": [Decimal("1.5")]}}
        want[key] = [v, {"w": v}, [v, [1]], {"k": v}]
    want[1] = want[9] = [row[column] for column in "vslm"]
    assert by_spark(table, *"vslm") == want
    silt("verify", "t")


def test_shredded_files_are_merged_compacted_and_copied(silt):
    path = silt.path("t")
    table = f"delta.`{path}`"
    document = """CASE WHEN id = 5 THEN NULL WHEN id = 7 THEN parse_json('{"n":"text"}')
        ELSE parse_json(format_string('{"rare%d":{"z":1,"y":{"x":[2]}},"n":%d,"price":%d.25,"tags":["a",null],"o":{"p":true}}',
        id, id, id)) END"""
    spark4.sql(
        f"""CREATE TABLE {table} (id BIGINT, v VARIANT) USING delta TBLPROPERTIES ('delta.enableVariantShredding' = 'true',
            'delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = 'true', 'delta.checkpointInterval' = '1',
            'delta.checkpoint.writeStatsAsJson' = 'false', 'delta.checkpoint.writeStatsAsStruct' = 'true')""",
        "SET spark.databricks.delta.variantShredding.collectVariantDataSkippingStats = true",
        "SET spark.databricks.delta.variantShredding.parseFooterForStats = true",
        f"INSERT INTO {table} SELECT id, {document} FROM range(0, 80, 1, 2)",
    )
    assert all("typed_value" in str(pq.ParquetFile(f).schema) for f in live_files(path))
    want = by_spark(table, "v")
    assert want[3][0]["rare3"] == {"z": 1, "y": {"x": [2]}}
    assert values(by_silt(silt, "t"), "v") == want

    silt.configure('[resources.copy]\nsource = "delta"\nsource_table = "silt_dataset.t"\nurl = "lake"')
    silt("run")
    assert values(by_silt(silt, "copy"), "v") == want

    # The same values, spelt as JSON, are no change.
    (silt.folder / "same.jsonl").write_text(silt("cat", "t", "--format", "jsonl").stdout)
    done = silt("load", "same.jsonl", "-t", "t", "-w", "merge", "-k", "id", "--strategy", "mirror")
    assert "nothing to change" in done.stdout

    silt.load("t", [{"id": 3, "v": {"n": "new"}}], "-w", "merge", "-k", "id")
    # Spark's bounds of a variant are left out of what silt logs, not garbled.
    assert ":{}" not in (Path(path) / f"_delta_log/{2:020}.json").read_text().split('"stats"')[-1]
    want[3] = [{"n": "new"}]
    assert by_spark(f"{table} WHERE id >= 0", "v") == want
    silt("compact", "t")
    silt("verify", "t")
    assert by_spark(table, "v") == want


def test_parquet_files_keep_their_variants(silt):
    folder = silt.folder / "files"
    typed = """to_variant_object(named_struct(
        'at', timestamp'2024-05-17 09:30:00.5', 'day', date'2024-05-17', 'raw', x'00ff', 'n', id))"""
    spark4.sql(
        f"INSERT OVERWRITE DIRECTORY '{folder}' USING parquet SELECT id, {typed} v, array({typed}) l FROM range(0, 20, 1, 1)"
    )
    (file,) = folder.glob("*.parquet")
    assert "typed_value" in str(pq.ParquetFile(file).schema)
    silt("load", file, "-t", "t")
    assert by_silt(silt, "t")[2]["l"] == [{"at": "2024-05-17T09:30:00.500000Z", "day": "2024-05-17", "raw": "AP8=", "n": 2}]
    types = spark4.sql(f"SELECT DISTINCT schema_of_variant(v) v, schema_of_variant(l[0]) l FROM delta.`{silt.path('t')}`")
    assert types == [dict.fromkeys("vl", "OBJECT<at: TIMESTAMP, day: DATE, n: BIGINT, raw: BINARY>")]
