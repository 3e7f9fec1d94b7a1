"""The Delta source, on tables that delta-rs wrote."""

import datetime as dt
import json
import random
import shutil
import time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from conftest import SHARED, Silt
from deltalake import DeltaTable, write_deltalake
from readers import by_delta_rs, pick
from servers import Server, azurite, fake_gcs, moto  # noqa: F401

FEED = {"delta.enableChangeDataFeed": "true"}
REPLICA = 'change_feed = true\nprimary_key = "id"'


@pytest.fixture
def source(silt: Silt) -> str:
    return str(silt.folder / "raw" / "shop" / "orders")


def declare(silt: Silt, settings: str = "", table: str = "shop.orders", url: str = "raw") -> None:
    silt.configure(f'[resources.t]\nsource = "delta"\nurl = "{url}"\nsource_table = {json.dumps(table)}\n{settings}')


def orders(ids: range | list[int], note: str = "a") -> pa.Table:
    return pa.table({"id": pa.array(ids, pa.int64()), "part": [f"p{i % 3}" for i in ids], "note": [note] * len(ids)})


def loaded(silt: Silt) -> list[int]:
    return sorted(row["id"] for row in silt.rows("t"))


def test_types_arrive_exactly(silt: Silt, source: str) -> None:
    at = dt.datetime(2024, 5, 17, 9, 30, 0, 123456)
    columns = {
        "id": pa.array([1, 2], pa.int16()),
        "price": pa.array([Decimal("1.50"), None], pa.decimal128(7, 2)),
        "ratio": pa.array([0.5, None], pa.float32()),
        "at": pa.array([at, None], pa.timestamp("us", "UTC")),
        "local": pa.array([at, None], pa.timestamp("us")),
        "raw": [b"\x00", None],
        "tags": [[1, None], None],
        "address": [{"city": "Oslo"}, None],
        "scores": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int32())),
    }
    write_deltalake(source, pa.table(columns).slice(0, 0))
    declare(silt, "page_size = 1")
    silt("run")
    assert DeltaTable(silt.path("t")).schema().to_json() == DeltaTable(source).schema().to_json()
    write_deltalake(source, pa.table(columns), mode="append")
    silt("run")
    assert pick(by_delta_rs(silt.path("t")), *columns) == pick(by_delta_rs(source), *columns)


def test_time_travel_exclusion_hints_and_limit(silt: Silt, source: str) -> None:
    write_deltalake(source, orders(range(3)))
    time.sleep(0.05)
    between = dt.datetime.now(dt.UTC).isoformat()
    time.sleep(0.05)
    write_deltalake(source, orders(range(3, 6)), mode="append")
    for setting in ("version = 0", f'timestamp = "{between}"', f"timestamp = {between}", "sql_limit = 3"):
        declare(silt, f'{setting}\nsql_exclude_columns = ["Note"]\ntype_hints = {{ id = "text" }}')
        silt("run", "--refresh")
        assert pick(silt.rows("t"), "id", "note") == [("0", None), ("1", None), ("2", None)]


def test_a_cursor_skips_files(silt: Silt, source: str) -> None:
    write_deltalake(source, orders(range(5)))
    old = list(Path(source).glob("*.parquet"))
    write_deltalake(source, orders(range(5, 10)), mode="append")
    declare(silt, 'incremental_key = "id"')
    silt("run")
    old[0].unlink()
    write_deltalake(source, orders([9, 10], "late"), mode="append")
    silt("run")
    assert "nothing to change" in silt("run").stdout
    assert loaded(silt) == sorted([*range(11), 9])
    silt("run", "--interval-start", "6", "--interval-end", "8")
    assert loaded(silt) == sorted([*range(11), 6, 7, 9])


@pytest.mark.parametrize("table", ["shop.orders", "query:SELECT id, max(note) AS note FROM shop.orders GROUP BY id"])
def test_a_limit_follows_the_cursor(silt: Silt, source: str, table: str) -> None:
    write_deltalake(source, orders(random.Random(1).sample(range(10), 10)), partition_by="part")
    declare(silt, 'incremental_key = "id"\nsql_limit = 4', table)
    for count in (4, 8, 10, 10):
        silt("run")
        assert loaded(silt) == list(range(count))


def change(source: str, rng: random.Random, step: int) -> None:
    table, chosen = DeltaTable(source), rng.randrange(7)
    match rng.choice(["merge", "merge", "delete", "rekey", "overwrite", "compact"]):
        case "merge":
            merger = table.merge(orders(rng.sample(range(40), 12), f"m{step}"), "s.id = t.id", "s", "t")
            merger.when_matched_delete(f"s.id % 7 = {chosen}").when_matched_update_all().when_not_matched_insert_all().execute()
        case "delete":
            table.delete(f"id % 7 = {chosen}")
        case "rekey":  # Each row takes the key that another gives up. Without a predicate, delta-rs can miss partitions.
            table.update({"id": "id + 1"}, predicate="id >= 0")
        case "overwrite":
            write_deltalake(source, orders(rng.sample(range(40), 20), f"o{step}"), mode="overwrite")
        case "compact":
            table.optimize.compact()


@pytest.mark.parametrize("partition", [None, "part"])
def test_a_replica_equals_its_source_after_merges_and_kills(silt: Silt, source: str, partition: str | None) -> None:
    write_deltalake(source, orders(range(20)), partition_by=partition, configuration=FEED)
    declare(silt, REPLICA)
    rng, span, kills = random.Random(str(partition)), 0.05, 0
    for step in range(8):
        for _ in range(rng.randint(1, 3)):
            change(source, rng, step)
            process = silt.start("run")
            time.sleep(rng.uniform(0.1, 1) * span)
            process.kill()
            process.communicate()
            kills += process.returncode != 0
            span *= 1.2 if process.returncode else 0.7
        silt("run")
        assert pick(silt.rows("t"), "id", "part", "note") == pick(by_delta_rs(source), "id", "part", "note")
    assert kills > 1
    replica = DeltaTable(silt.path("t"))
    assert sorted(field.name for field in replica.schema().fields) == ["id", "note", "part"]
    silt("run")
    assert DeltaTable(silt.path("t")).version() == replica.version()


def test_an_appended_feed_is_a_log_of_changes(silt: Silt, source: str) -> None:
    write_deltalake(source, orders([1, 2]), configuration=FEED)
    declare(silt, 'change_feed = true\nwrite_disposition = "append"\nsql_exclude_columns = "part"')
    silt("run")
    DeltaTable(source).update({"note": "'b'"}, predicate="id = 1")
    DeltaTable(source).delete("id = 2")
    silt("run")
    assert pick(silt.rows("t"), "_commit_version", "_change_type", "id", "note", "part") == [
        (0, "insert", 1, "a", None),
        (0, "insert", 2, "a", None),
        (1, "update_postimage", 1, "b", None),
        (2, "delete", 2, "a", None),
    ]


@pytest.mark.parametrize("loss", ["vacuum", "log cleanup", "new table"])
def test_a_gap_names_refresh(silt: Silt, source: str, loss: str) -> None:
    write_deltalake(source, orders([1]), configuration=FEED)
    write_deltalake(source, orders([2, 3]), mode="append")
    declare(silt, REPLICA + "\nstarting_version = 1")
    silt("run")
    assert loaded(silt) == [2, 3]
    DeltaTable(source).delete("id = 2")
    write_deltalake(source, orders([4]), mode="append")
    if loss == "vacuum":
        shutil.rmtree(Path(source, "_change_data"))
    elif loss == "log cleanup":
        DeltaTable(source).create_checkpoint()
        for version in range(3):
            Path(source, "_delta_log", f"{version:020}.json").unlink()
    else:
        shutil.rmtree(source)
        write_deltalake(source, orders([1]), configuration=FEED)
        write_deltalake(source, orders([3, 4]), mode="append")
    assert "--refresh" in silt("run", code=2 if loss == "new table" else 1).stderr
    assert loaded(silt) == [2, 3]
    silt("run", "--refresh")
    DeltaTable(source).delete("id = 3")
    silt("run")
    assert loaded(silt) == [1, 4]


@pytest.mark.parametrize("store", ["moto", "azurite", "fake_gcs"])
def test_a_source_on_a_store(silt: Silt, request: pytest.FixtureRequest, store: str) -> None:
    server: Server = request.getfixturevalue(store).fresh()
    silt.load("orders", [{"id": 1}, {"id": 2}], "-d", "shop", env=server.env)
    prefix = "DESTINATION__DELTA__"
    connection = {
        key.replace(prefix, "CONNECTIONS__RAW__").replace("BUCKET_URL", "URL"): value for key, value in server.env.items()
    }
    silt.configure('[resources.t]\nsource = "delta"\nconnection = "raw"\nsource_table = "shop.orders"\naws_region = "us-east-1"')
    silt("run", env=connection)
    assert loaded(silt) == [1, 2]


@pytest.mark.parametrize("name", sorted(path.name for path in (SHARED / "tables/delta").iterdir() if path.is_dir()))
def test_a_public_table_is_copied(silt: Silt, name: str) -> None:
    def values(table: str) -> list[str]:
        return sorted(json.dumps([value for value in row.values() if value is not None]) for row in silt.rows(table))

    declare(silt, table=f"delta.{name}", url=str(SHARED / "tables"))
    if name == "catalog-managed":
        assert "catalogManaged" in silt("run", code=1).stderr
    else:
        silt("run")
        assert values("t") == values(str(SHARED / "tables/delta" / name))


def test_an_export_takes_its_deletes_from_a_change_feed(silt):
    env = {"DESTINATION__DELTA__DELTALAKE_CONFIGURATION": '{"delta.enableChangeDataFeed": "true"}'}
    source = ["-b", "src", "-d", "c", "-w", "merge", "-k", "id", "--hard-delete", "gone"]
    silt.configure(
        '[export]\ndomain = "acme"\n[resources.r]\nsource = "delta"\nurl = "src"\nsource_table = "c.s"\n'
        'change_feed = true\nprimary_key = "id"'
    )
    first = [{"id": key, "v": "a", "gone": False} for key in (1, 2, 4)]
    second = [{"id": 1, "gone": True}, {"id": 2, "v": "b", "gone": False}, {"id": 3, "v": "c", "gone": False}]
    for rows in (first, second):
        silt.load("s", rows, *source, env=env)
        silt("run")
    assert "nothing to change" in silt("run").stdout
    exported = silt.rows("r")
    assert "_silt_deleted" not in exported[0]
    assert sorted((row["id"], row["v"], row["change_type"]) for row in exported) == [
        (1, "a", "delete"),
        (2, "b", "update"),
        (3, "c", "create"),
        (4, "a", "read"),
    ]
