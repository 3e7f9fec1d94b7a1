"""Columns follow their source, and delta-rs and DuckDB read the result."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from readers import READERS, by_duckdb, pick

BIG = 5_000_000_000
FEED = {"delta.enableChangeDataFeed": "true"}


def parquet(silt, name, **columns):
    path = silt.folder / name
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def decimals(precision, scale, *values):
    return pa.array([Decimal(value) for value in values], pa.decimal128(precision, scale))


def ints(*values):
    return pa.array(values, pa.int32())


def properties(silt, wanted):
    lines = "".join(f'"{name}" = "{value}"\n' for name, value in wanted.items())
    silt.configure(f"[destination.filesystem.deltalake_configuration]\n{lines}")


def rows(silt):
    """The rows in the order of id, on which both readers must agree."""
    first, second = (sorted(read(silt.path("t")), key=lambda row: row["id"]) for read in READERS)
    assert first == second
    return first


def types(silt):
    return {column["name"]: column["type"] for column in json.loads(silt("show", "t", "--json").stdout)["columns"]}


def actions(silt, version, kind):
    lines = (Path(silt.path("t")) / "_delta_log" / f"{version:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


@pytest.mark.parametrize("how", [(), ("-w", "merge", "-k", "id"), ("--partition", "id"), ("--cluster-by", "id")], ids=" ".join)
def test_first_load_takes_the_widest(silt, how):
    parquet(
        silt,
        "in/a.parquet",
        id=ints(1),
        d=decimals(4, 2, "1.25"),
        f=[1],
        l=[[]],
        s=[{"b": None}],
        t=pa.array([5], pa.duration("s")),
    )
    parquet(
        silt,
        "in/b.parquet",
        id=[2],
        d=decimals(6, 3, "2.125"),
        f=[1.5],
        l=[[1, 2]],
        s=[{"b": 3, "c": "x"}],
        t=pa.array([1], pa.duration("ms")),
    )
    parquet(silt, "in/c.parquet", id=ints(3), d=ints(7), f=[2], l=[[]], s=[{"b": None}], t=pa.array([2], pa.duration("s")))
    silt("load", "in", "-t", "t", *how)
    assert types(silt) == {
        "id": "long",
        "d": "decimal(13,3)",
        "f": "double",
        "l": "array<long>",
        "s": "struct<b:long,c:string>",
        "t": "long",
    }
    assert rows(silt) == [
        {"id": 1, "d": Decimal("1.25"), "f": 1, "l": [], "s": {"b": None, "c": None}, "t": 5000},
        {"id": 2, "d": Decimal("2.125"), "f": 1.5, "l": [1, 2], "s": {"b": 3, "c": "x"}, "t": 1},
        {"id": 3, "d": 7, "f": 2, "l": [], "s": {"b": None, "c": None}, "t": 2000},
    ]
    assert len(list(Path(silt.path("t")).rglob("*.parquet"))) == len(actions(silt, 0, "add"))


def test_durations_keep_their_unit(silt):
    def load(key, count, unit, code=0):
        t = pa.duration(unit)
        nested = pa.array(
            [{"laps": [count, None], "by": [("a", count)]}], pa.struct({"laps": pa.list_(t), "by": pa.map_(pa.string(), t)})
        )
        return silt("load", parquet(silt, f"{key}.parquet", id=[key], t=pa.array([count], t), n=nested), "-t", "t", code=code)

    load(1, 5000, "ms")
    load(2, 5, "s")
    load(3, 5 * 10**9, "ns")
    assert "--refresh" in load(4, 1, "us", code=3).stderr
    assert pick(rows(silt), "t", "n") == [(5000, {"laps": [5000, None], "by": [("a", 5000)]})] * 3


SETTINGS = {
    "plain": {},
    "feed": FEED,
    "vectors": FEED | {"delta.enableDeletionVectors": "true", "delta.enableRowTracking": "true"},
    "mapped": {"delta.columnMapping.mode": "name"},
}


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("setting", SETTINGS)
def test_columns_widen_by_rewriting(silt, setting, merge):
    properties(silt, SETTINGS[setting])
    how = ("-w", "merge", "-k", "id") if merge else ()
    for first in (1, 4):
        keys = range(first, first + 3)
        old = parquet(
            silt,
            "old.parquet",
            id=ints(*keys),
            d=decimals(4, 2, *keys),
            l=pa.array([[{"a": 1}]] * 3, pa.list_(pa.struct({"a": pa.int8()}))),
        )
        silt("load", old, "-t", "t", *how)
    new = parquet(
        silt,
        "new.parquet",
        id=[1 if merge else 7, BIG],
        d=decimals(12, 3, "0.125", "123456789"),
        l=[[{"a": 300, "b": "x"}], None],
    )
    (load,) = json.loads(silt("load", new, "-t", "t", "--json", *how).stdout)["loads"]

    assert {c["column"]: c["change"] for c in load["column_changes"]} == {
        "id": "widened",
        "d": "widened",
        "l.element.a": "widened",
        "l.element.b": "added",
    }
    want = {key: {"id": key, "d": key, "l": [{"a": 1, "b": None}]} for key in range(1, 7)}
    want[1 if merge else 7] = {"id": 1 if merge else 7, "d": Decimal("0.125"), "l": [{"a": 300, "b": "x"}]}
    assert rows(silt) == [*want.values(), {"id": BIG, "d": 123456789, "l": None}]
    assert actions(silt, 2, "protocol") == []
    for add in actions(silt, 2, "add"):
        assert pq.read_schema(Path(silt.path("t")) / add["path"]).types[:2] == [pa.int64(), pa.decimal128(12, 3)]
    if FEED.items() <= SETTINGS[setting].items():
        feed = pa.table(DeltaTable(silt.path("t")).load_cdf(starting_version=2).read_all())
        changes = sorted(zip(feed["id"].to_pylist(), feed["_change_type"].to_pylist(), strict=True))
        assert changes == [*([(1, "update_postimage"), (1, "update_preimage")] if merge else [(7, "insert")]), (BIG, "insert")]


def test_columns_widen_by_metadata(silt):
    properties(silt, {"delta.enableTypeWidening": "true"})
    silt("load", parquet(silt, "old.parquet", id=ints(1), l=pa.array([[0.5]], pa.list_(pa.float32()))), "-t", "t")
    silt("load", parquet(silt, "new.parquet", id=[BIG], l=[[1e300]]), "-t", "t")
    assert actions(silt, 1, "remove") == []
    fields = json.loads(actions(silt, 1, "metaData")[0]["schemaString"])["fields"]
    assert [field["metadata"]["delta.typeChanges"] for field in fields] == [
        [{"fromType": "integer", "toType": "long"}],
        [{"fromType": "float", "toType": "double", "fieldPath": "element"}],
    ]
    assert pick(by_duckdb(silt.path("t")), "id", "l") == [(1, [0.5]), (BIG, [1e300])]


def test_struct_gains_a_field_without_a_rewrite(silt):
    silt("load", parquet(silt, "old.parquet", id=[1], s=[{"in": {"a": 1}}], gone=["x"]), "-t", "t")
    out = silt("load", parquet(silt, "new.parquet", id=[2], s=[{"in": {"b": "y", "a": 2}}]), "-t", "t").stdout
    assert "(s.in.b) added" in out
    assert "(gone) of t missing" in out
    assert actions(silt, 1, "remove") == []
    want = [{"id": 1, "s": {"in": {"a": 1, "b": None}}, "gone": "x"}, {"id": 2, "s": {"in": {"a": 2, "b": "y"}}, "gone": None}]
    assert rows(silt) == want


@pytest.mark.parametrize("how", [(), ("-w", "merge", "-k", "id")], ids=" ".join)
def test_partition_column_widens(silt, how):
    silt("load", parquet(silt, "old.parquet", id=[1, 2], p=decimals(4, 1, "1.5", "1.5")), "-t", "t", "--partition", "p")
    assert (
        "new table"
        in silt("load", parquet(silt, "finer.parquet", id=[3], p=decimals(4, 2, "1.25")), "-t", "t", *how, code=3).stderr
    )
    silt("load", parquet(silt, "new.parquet", id=[2 if how else 3], p=decimals(9, 1, "123456.5")), "-t", "t", *how)
    assert [str(row["p"]) for row in rows(silt)] == ["1.5"] * (1 if how else 2) + ["123456.5"]


def test_append_only_table_widens(silt):
    properties(silt, {"delta.appendOnly": "true"})
    silt("load", parquet(silt, "old.parquet", id=ints(1)), "-t", "t")
    silt("load", parquet(silt, "new.parquet", id=[BIG]), "-t", "t")
    assert rows(silt) == [{"id": 1}, {"id": BIG}]
    assert [remove["dataChange"] for remove in actions(silt, 1, "remove")] == [False]


@pytest.mark.parametrize("how", ["append", "merge"])
def test_tasks_take_the_widest(silt, how):
    parquet(silt, "in/a.parquet", id=ints(1), p=["x"], f=[1], l=[[]], s=[{"b": None}])
    parquet(silt, "in/b.parquet", id=[BIG], p=["y"], f=[1.5], l=[[1, 2]], s=[{"b": 3, "c": "x"}])
    silt.configure(
        f'[resources.t]\nsource = "files"\npath = "in"\nprimary_key = "id"\nwrite_disposition = "{how}"\npartition = "p"\n'
    )

    def run(*args, lines):
        return subprocess.run(
            [silt.binary, *args], cwd=silt.folder, input=lines, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    tasks = silt("plan", "t", "--tasks", "2").stdout.splitlines(keepends=True)
    assert len(tasks) == 2
    run("commit", lines="".join(run("stage", lines=task) for task in tasks))
    assert rows(silt) == [
        {"id": 1, "p": "x", "f": 1, "l": [], "s": {"b": None, "c": None}},
        {"id": BIG, "p": "y", "f": 1.5, "l": [1, 2], "s": {"b": 3, "c": "x"}},
    ]
