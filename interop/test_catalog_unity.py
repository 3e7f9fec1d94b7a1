"""Unity Catalog, on a fake that its own client reads and writes too."""

import asyncio
import decimal
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from databases import postgres, postgres_server  # noqa: F401
from replicas import declare, following, wait_until
from unity_fake import API, TOKEN, Unity
from unitycatalog import client

ORDERS = "main.silt_dataset.orders"


@pytest.fixture
def unity(silt):
    with Unity() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        silt.configure(f'[destination.delta]\ncatalog = {{ type = "unity", uri = "{server.uri}", catalog_name = "main" }}')
        (silt.folder / "secrets.toml").write_text(f'[destination.delta.catalog]\ntoken = "{TOKEN}"')
        yield server
        server.shutdown()


def ask(unity, api, method, *args):
    async def call():
        settings = client.Configuration(host=unity.uri + API)
        async with client.ApiClient(settings, header_name="Authorization", header_value=f"Bearer {TOKEN}") as connection:
            return await getattr(api(connection), method)(*args)

    return asyncio.run(call())


def orders(unity):
    return ask(unity, client.TablesApi, "get_table", ORDERS)


def load_typed(silt, **more):
    columns = {"id": pa.array([1], pa.int32()), "region": ["eu"], "total": [decimal.Decimal("1.50")]}
    columns["m"] = pa.array([[("k", [1])]], pa.map_(pa.string(), pa.list_(pa.int64())))
    pq.write_table(pa.table(columns | more), path := silt.folder / f"{len(more)}.parquet")
    return silt("load", path, "-t", "orders", "--partition", "region", "--max-table-nesting", "0")


def test_an_entry_is_made_anew_with_its_grants(silt, unity):
    assert "catalog" not in load_typed(silt).stdout
    assert ask(unity, client.SchemasApi, "get_schema", "main.silt_dataset").name == "silt_dataset"
    table = orders(unity)
    assert (table.table_type, table.data_source_format) == ("EXTERNAL", "DELTA")
    assert table.storage_location == "file://" + silt.path("orders")
    assert [(c.name, c.type_name, c.type_text, c.position, c.partition_index) for c in table.columns[:4]] == [
        ("id", "INT", "int", 0, None),
        ("region", "STRING", "string", 1, 0),
        ("total", "DECIMAL", "decimal(3,2)", 2, None),
        ("m", "MAP", "map<string,array<bigint>>", 3, None),
    ]
    assert TOKEN not in table.to_json()

    silt.load("orders", [{"id": 2, "region": "us"}])
    grown = {c.name for c in orders(unity).columns} - {c.name for c in table.columns}
    before = unity.requests
    silt.load("orders", [{"id": 3, "region": "us"}])
    assert unity.requests == before and all(name.startswith("_dlt") for name in grown)

    change = client.PermissionsChange(principal="analysts", add=["SELECT"], remove=[])
    ask(unity, client.GrantsApi, "update", client.SecurableType.TABLE, ORDERS, client.UpdatePermissions(changes=[change]))
    assert "catalog" not in load_typed(silt, paid=[True]).stdout
    assert "paid" in [c.name for c in orders(unity).columns]
    (kept,) = ask(unity, client.GrantsApi, "get", client.SecurableType.TABLE, ORDERS).privilege_assignments
    assert (kept.principal, kept.privileges) == ("analysts", ["SELECT"])


def test_columns_change_in_place_where_the_server_can(silt, unity):
    unity.has_delta_api = True
    load_typed(silt)
    before = orders(unity).table_id
    assert "catalog" not in load_typed(silt, paid=[True]).stdout
    ((columns, partitions),) = unity.updates
    fields = {field.name: field.type for field in columns.columns.fields}
    assert (fields["paid"].type, fields["m"].value_type.element_type.type) == ("boolean", "long")
    assert partitions.partition_columns == ["region"] and orders(unity).table_id == before


def test_a_wrong_token_is_a_warning_that_does_not_hold_it(silt, unity):
    wrong = {"DESTINATION__DELTA__CATALOG__TOKEN": "dapi-wrong-token"}
    runs = [silt.load("orders", [{"id": 1}], env=wrong), silt("register", env=wrong, code=2), silt("check", env=wrong, code=2)]
    for said in (run.stdout + run.stderr for run in runs):
        assert "the credentials were rejected" in said and "dapi-wrong-token" not in said
    silt.load("other", [{"id": 1}])
    assert orders(unity).name == "orders"


def test_a_replica_catches_up_without_changes_and_keeps_in_step(silt, unity, postgres):
    postgres("CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE empty (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    declare(silt, postgres, (silt.folder / "config.toml").read_text() + "\n")
    # Another database has other markers, so the next run has only the tables to go by.
    silt("run", env={"DESTINATION__DELTA__CATALOG__DATABASE": "before"})
    unity.tables.clear()
    silt("run")
    assert sorted(unity.tables) == ["main.silt_dataset.empty", ORDERS]
    with following(silt):
        postgres("ALTER TABLE orders ADD note text; INSERT INTO orders VALUES (2, 'x')")
        wait_until(lambda: "note" in [column["name"] for column in unity.tables.get(ORDERS, {"columns": []})["columns"]])
