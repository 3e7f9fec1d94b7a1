"""The Iceberg source, on tables that PyIceberg wrote."""

import datetime as dt
import json
import random
import signal
import time
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import Silt
from databases import PASSWORD, Database, postgres_server  # noqa: F401
from deltalake import DeltaTable
from iceberg_catalog import CLIENT, SECRET, TOKEN, WAREHOUSE, rest_catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform
from readers import by_delta_rs, pick
from servers import Server, azurite, fake_gcs, moto  # noqa: F401

STREAM = 'read_mode = "streaming"\n'


def orders(ids: range | list[int], note: str = "a") -> pa.Table:
    return pa.table({"id": pa.array(ids, pa.int64()), "part": [f"p {i % 3}%/é" for i in ids], "note": [note] * len(ids)})


def new_catalog(silt: Silt, name: str = "main", uri: str = "", **properties: str) -> SqlCatalog:
    defaults = {"uri": uri or f"sqlite:///{silt.folder}/catalog.db", "warehouse": f"file://{silt.folder}/warehouse"}
    catalog = SqlCatalog(name, **(defaults | properties))
    catalog.create_namespace("shop")
    return catalog


@pytest.fixture
def table(silt: Silt) -> Table:
    return new_catalog(silt).create_table("shop.orders", orders([1]).schema)


def declare(silt: Silt, settings: str = "", table: str = "shop.orders", uri: str = "sqlite:///catalog.db") -> None:
    catalog = f'catalog_uri = "{uri}"' if uri else ""
    silt.configure(f'[resources.t]\nsource = "iceberg"\n{catalog}\nsource_table = {json.dumps(table)}\n{settings}')


def loaded(silt: Silt) -> list[int]:
    return sorted(row["id"] for row in silt.rows("t"))


def append(table: Table, ids: range | list[int], **options: Any) -> int:
    table.append(orders(ids), **options)
    time.sleep(0.003)
    return table.snapshots()[-1].snapshot_id


def time_of(table: Table, snapshot_id: int) -> str:
    snapshot = table.snapshot_by_id(snapshot_id)
    assert snapshot
    return (dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(milliseconds=snapshot.timestamp_ms)).isoformat()


def assert_same(silt: Silt, table: Table) -> None:
    theirs = table.scan().to_arrow()
    assert theirs.num_rows
    assert pick(by_delta_rs(silt.path("t")), *theirs.column_names) == pick(theirs.to_pylist(), *theirs.column_names)


@pytest.mark.parametrize("version", ["1", "2"])
def test_types_arrive_exactly(silt: Silt, version: str) -> None:
    at, key = dt.datetime(1969, 5, 17, 9, 30, 0, 123456), uuid.uuid4()
    same = {
        "id": pa.array([1, 2], pa.int32()),
        "flag": [True, None],
        "price": pa.array([Decimal("-1.50"), None], pa.decimal128(7, 2)),
        "wide": pa.array([Decimal("-" + "9" * 28), None], pa.decimal128(38, 10)),
        "ratio": pa.array([0.1, None], pa.float32()),
        "day": [at.date(), None],
        "at": pa.array([at, None], pa.timestamp("us", "UTC")),
        "local": pa.array([at, None], pa.timestamp("us")),
        "raw": [b"\x00\xff", None],
        "fixed": pa.array([b"\xff\x00a", None], pa.binary(3)),
        "tags": [[{"a": 1}, None], None],
        "address": [{"city": "Oslo", "codes": [1]}, None],
        "scores": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int32())),
    }
    rows = pa.table(same | {"key": pa.array([key.bytes, None], pa.uuid()), "clock": [at.time(), None]})
    source = new_catalog(silt).create_table("shop.orders", rows.schema, properties={"format-version": version})
    declare(silt, "page_size = 1")
    silt("run")
    types = {field["name"]: field["type"] for field in json.loads(DeltaTable(silt.path("t")).schema().to_json())["fields"]}
    assert list(types) == rows.column_names
    assert [types[name] for name in ("id", "ratio", "price", "at", "local", "fixed", "key")] == [
        *("integer", "float", "decimal(7,2)", "timestamp", "timestamp_ntz", "binary", "string")
    ]
    source.append(rows)
    silt("run")
    ours, theirs = by_delta_rs(silt.path("t")), source.scan().to_arrow().to_pylist()
    assert [[row[name] for name in same] for row in ours] == [[row[name] for name in same] for row in theirs]
    assert pick(ours, "key", "clock") == [(str(key), "09:30:00.123456"), (None, None)]


def test_time_travel_branches_and_tags(silt: Silt, table: Table) -> None:
    first, second = append(table, [1]), append(table, [2])
    table.manage_snapshots().create_tag(first, "v1").create_branch(first, "audit").commit()
    audited = append(table, [7], branch="audit")
    third = append(table, [3])
    with table.update_schema() as update:
        update.rename_column("note", "remark")
    for settings, ids, column in [
        ("", [1, 2, 3], "remark"),
        (f"snapshot_id = {second}", [1, 2], "note"),
        (f'timestamp = "{time_of(table, audited)}"', [1, 2], "note"),
        ('tag = "v1"', [1], "note"),
        ('branch = "audit"', [1, 7], "remark"),
        (f"start_snapshot_id = {first}", [2, 3], "remark"),
        (f"start_snapshot_id = {first}\nend_snapshot_id = {second}", [2], "note"),
        (f'start_snapshot_id = {first}\nbranch = "audit"', [7], "remark"),
        (f"start_snapshot_id = {third}", [], "remark"),
        ("sql_limit = 2", [1, 2], "remark"),
    ]:
        declare(silt, settings)
        silt("run", "--refresh")
        assert pick(silt.rows("t"), "id", column) == [(i, "a") for i in ids], settings
    for point in (f"VERSION AS OF {second}", f"TIMESTAMP AS OF '{time_of(table, second)}'"):
        declare(silt, table=f"query:SELECT sum(id) AS id FROM shop.orders {point} WHERE note = 'a'")
        silt("run", "--refresh")
        assert loaded(silt) == [3]
    for settings, message in [
        ("snapshot_id = 5", "has no snapshot 5"),
        ('timestamp = "2001-01-01"', "had no snapshot at"),
        ('branch = "audi"', "did you mean audit"),
        ('branch = "v1"', "set tag in place of branch"),
        (f"start_snapshot_id = {audited}", "is not an ancestor"),
        (f"start_snapshot_id = {third}\nend_snapshot_id = {first}", "is not an ancestor"),
    ]:
        declare(silt, settings)
        assert message in silt("run", code=2).stderr


def test_snapshots_are_listed(silt: Silt, table: Table) -> None:
    ids = [append(table, [1, 2]), append(table, [3])]
    declare(silt)

    def listed(*flags: str) -> list[int]:
        return [int(s["snapshot_id"]) for s in json.loads(silt("snapshots", "t", "--json", *flags).stdout)]

    assert listed() == listed("--from", time_of(table, ids[0])[:10], "--to", time_of(table, ids[1])[:10]) == ids
    assert (listed("--from", time_of(table, ids[1])), listed("--to", time_of(table, ids[0]))) == (ids[1:], ids[:1])
    assert listed("--to", "2001-01-01") == []
    line = silt("snapshots", "t").stdout.split("\n")[1]
    assert all(part in line for part in (str(ids[0]), "append", table.snapshots()[0].manifest_list, "added-records=2"))
    assert "--from" in silt("snapshots", "t", "--from", "May", code=2).stderr


def test_a_cursor_skips_files_and_hints_apply(silt: Silt, table: Table) -> None:
    append(table, range(5))
    old = list(Path(silt.folder, "warehouse").rglob("*.parquet"))
    append(table, range(5, 10))
    hints = 'sql_exclude_columns = "part"\ntype_hints = { id = "decimal(20,0)" }\ncolumns = { note = { data_type = "binary" } }'
    declare(silt, hints)
    silt("run")
    assert by_delta_rs(silt.path("t"), "id = 9") == [{"id": Decimal(9), "note": b"a"}]
    declare(silt, 'incremental_key = "id"\nwrite_disposition = "merge"\nprimary_key = "id"')
    silt("run", "--refresh")
    old[0].unlink()
    table.append(orders([9, 10], "late"))
    silt("run")
    assert {row["id"]: row["note"] for row in silt.rows("t")} == dict.fromkeys(range(9), "a") | {9: "late", 10: "late"}


def test_files_without_field_ids_are_read_by_the_name_mapping(silt: Silt) -> None:
    rows = pa.table({"id": [1, 2], "items": [[{"sku": "x"}], None]})
    pq.write_table(rows, silt.folder / "plain.parquet")
    source = new_catalog(silt).create_table("shop.orders", rows.schema)
    source.add_files([str(silt.folder / "plain.parquet")])
    with source.update_schema() as update:
        update.rename_column("items.element.sku", "code").rename_column("id", "key")
    declare(silt)
    silt("run")
    assert silt.rows("t") == [{"key": 1, "items": [{"code": "x"}]}, {"key": 2, "items": None}]


def test_a_stream_survives_kills_and_follows(silt: Silt, table: Table) -> None:
    declare(silt, STREAM)
    silt("run")
    rng, span, kills = random.Random(1), 0.05, 0
    for step in range(12):
        append(table, [step])
        process = silt.start("run")
        time.sleep(rng.uniform(0.1, 1) * span)
        process.kill()
        process.communicate()
        kills += process.returncode != 0
        span *= 1.2 if process.returncode else 0.7
    assert kills > 1
    follower = silt.start("run", "--follow", "--every", "50ms")
    try:
        for step in range(12, 15):
            append(table, [step])
            deadline = time.monotonic() + 60
            while step not in loaded(silt):
                assert follower.poll() is None and time.monotonic() < deadline
    finally:
        follower.send_signal(signal.SIGINT)
        follower.communicate()
    assert loaded(silt) == list(range(15))
    version = DeltaTable(silt.path("t")).version()
    silt("run")
    assert DeltaTable(silt.path("t")).version() == version


@pytest.mark.parametrize("change", ["delete", "overwrite"])
def test_a_stream_names_the_setting_that_skips_a_change(silt: Silt, table: Table, change: str) -> None:
    append(table, [0])
    start = append(table, [1, 2])
    declare(silt, STREAM + f'stream_from = "{time_of(table, start)}"')
    silt("run")
    table.delete("id = 0" if change == "delete" else "id = 1")
    append(table, [3])
    setting = f"skip_{change}_snapshots"
    assert f"{setting} = true" in silt("run", code=2).stderr
    assert loaded(silt) == [1, 2]
    declare(silt, STREAM + f"{setting} = true")
    done = silt("run")
    assert setting in done.stdout + done.stderr
    assert loaded(silt) == [1, 2, 3]
    declare(silt, f"start_snapshot_id = {start}")
    assert f"{setting} = true" in silt("run", code=2).stderr


@pytest.mark.parametrize("loss", ["expiry", "rollback", "new table"])
def test_a_gap_in_a_stream_names_refresh(silt: Silt, table: Table, loss: str) -> None:
    first, second = append(table, [1]), append(table, [2])
    declare(silt, STREAM)
    silt("run")
    if loss == "expiry":
        third, _ = append(table, [3]), append(table, [4])
        table.maintenance.expire_snapshots().by_ids([first, second, third]).commit()
    elif loss == "rollback":
        table.manage_snapshots().rollback_to_snapshot(first).commit()
    else:
        table.catalog.drop_table("shop.orders")
        table = table.catalog.create_table("shop.orders", orders([1]).schema)
    append(table, [5])
    assert "--refresh" in silt("run", code=2).stderr
    silt("run", "--refresh")
    append(table, [6])
    silt("run")
    assert_same(silt, table)


def test_a_jdbc_catalog_on_postgresql(silt: Silt, postgres_server: Database) -> None:
    database = postgres_server.fresh()
    database('CREATE SCHEMA "Ice"')
    uri = database.url + "?options=" + quote('-csearch_path="Ice"')
    sources = [new_catalog(silt, name, uri).create_table("shop.orders", orders([1]).schema) for name in ("dev", "prod")]
    append(sources[1], range(4))
    address = urlsplit(database.url)
    jdbc = f"jdbc:postgresql://{address.hostname}:{address.port}{address.path}"
    login = f'properties = {{ "jdbc.user" = "silt", "jdbc.password" = "{PASSWORD}" }}\ncatalog_type = "jdbc"\n'
    before = database('SELECT xmin::text, * FROM "Ice".iceberg_tables')
    declare(silt, login, uri=jdbc)
    assert "catalog_schema" in silt("run", code=2).stderr
    declare(silt, login + 'catalog_schema = "Ice"', uri=jdbc)
    assert "dev, prod; set catalog_name" in silt("run", code=2).stderr
    for settings, uri in [
        (login + 'catalog_schema = "Ice"', jdbc),
        ("pre_actions = ['SET search_path = \"Ice\"']", database.url),
        ("", f"{jdbc}?user=silt&password={quote(PASSWORD, safe='')}&currentSchema=%22Ice%22"),
    ]:
        declare(silt, settings + '\ncatalog_name = "prod"', uri=uri)
        silt("run", "--refresh")
        assert_same(silt, sources[1])
    assert database('SELECT xmin::text, * FROM "Ice".iceberg_tables') == before
    declare(silt, login.replace(PASSWORD, "wr0ng"), uri=jdbc)
    assert "wr0ng" not in silt("run", code=2).stderr


def store_properties(server: Server) -> tuple[str, dict[str, str], dict[str, str]]:
    """A warehouse, how PyIceberg reaches it, and what a catalog would vend for it."""
    keys, folder = server.credentials, server.url.rpartition("/")[2]
    if server.url.startswith("s3"):
        theirs = {
            "s3.endpoint": keys["endpoint_url"],
            "s3.access-key-id": keys["aws_access_key_id"],
            "s3.secret-access-key": keys["aws_secret_access_key"],
            "s3.region": keys["region_name"],
        }
        return f"s3a://lake/{folder}", theirs, theirs
    if server.url.startswith("az"):
        login = {"adls.account-name": keys["azure_storage_account_name"], "adls.account-key": keys["azure_storage_account_key"]}
        authority = urlsplit(keys["azure_account_host"]).netloc
        theirs = login | {"py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO"}
        theirs |= {f"adls.{api}-storage-authority": authority for api in ("blob", "dfs")}
        return f"abfss://lake/{folder}", theirs | {f"adls.{api}-storage-scheme": "http" for api in ("blob", "dfs")}, login
    host = json.loads(server.options["google_service_account_key"])["gcs_base_url"]
    theirs = {"gcs.service.host": host, "gcs.oauth2.token": "any", "gcs.oauth2.token-expires-at": "4102444800000"}
    return server.url, theirs, theirs


@pytest.mark.parametrize("store", ["moto", "azurite", "fake_gcs"])
def test_every_catalog_on_every_store(silt: Silt, request: pytest.FixtureRequest, store: str) -> None:
    server: Server = request.getfixturevalue(store).fresh()
    warehouse, properties, vended = store_properties(server)
    catalog = new_catalog(silt, warehouse=warehouse, **properties)
    source = catalog.create_table("shop.orders", orders([1]).schema)
    append(source, range(6))
    with source.update_spec() as update:
        update.add_field("note", IdentityTransform(), "by_note")
    append(source, range(6, 12))
    source.delete("id = 7")
    prefix = "DESTINATION__DELTA__"
    connection = {key.replace(prefix, "CONNECTIONS__RAW__").replace("BUCKET_URL", "URL"): v for key, v in server.env.items()}
    for uri in ("", "jdbc:sqlite:catalog.db"):
        declare(silt, 'connection = "raw"', uri=uri)
        silt("run", "--refresh", env=connection)
        assert_same(silt, source)
    with rest_catalog(catalog, vended) as uri:
        theirs = RestCatalog("rest", uri=uri, token=TOKEN, warehouse=WAREHOUSE).load_table("shop.orders")
        assert theirs.metadata == source.metadata
        login = f'properties = {{ credential = "{CLIENT}:{SECRET}", warehouse = "{WAREHOUSE}" }}'
        # Azurite's address is all that the server does not vend.
        declare(silt, login + '\nconnection = "raw"' * (store == "azurite"), uri=uri)
        silt("run", "--refresh", env={key: value for key, value in connection.items() if key.endswith("ACCOUNT_HOST")})
        assert_same(silt, source)


def test_a_rest_catalog_explains_itself(silt: Silt, table: Table) -> None:
    table.catalog.create_namespace("eu.shop")
    append(table.catalog.create_table("eu.shop.orders", orders([1]).schema), [1])
    login = f'properties = {{ token = "{TOKEN}", warehouse = "{WAREHOUSE}" }}'
    with rest_catalog(table.catalog, {}) as uri:
        declare(silt, login, "query:SELECT * FROM `eu.shop`.orders", uri)
        silt("run")
        assert loaded(silt) == [1]
        for settings, name, message in [
            ("", "shop.orders", "set properties.token or properties.credential"),
            ('properties = { credential = "client:wr0ng" }', "shop.orders", "invalid_client"),
            (login.replace(WAREHOUSE, "other"), "shop.orders", "properties.warehouse"),
            (login, "shop.other", "there is no Iceberg table shop.other"),
        ]:
            declare(silt, settings, name, uri)
            error = silt("run", code=2).stderr
            assert message in error and "wr0ng" not in error and TOKEN not in error
