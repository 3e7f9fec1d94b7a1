"""Glue, as moto has it. That says nothing of Athena."""

import json
import uuid

import pytest
from servers import HOST, KEY_ID, SECRET_KEY, aws_client, free_ports, moto  # noqa: F401


@pytest.fixture
def lake(silt, moto):
    """A folder of the bucket, and a dataset, which Glue reaches with the destination's credentials."""
    server, dataset = moto.fresh(), f"d{uuid.uuid4().hex}"
    silt.env |= server.env | {"DATASET_NAME": dataset, "DESTINATION__DELTA__CATALOG": '{ type = "glue" }'}
    return aws_client("glue", moto.credentials["endpoint_url"]), dataset, f"{server.url}/{dataset}"


def columns(table):
    return {c["Name"]: c["Type"] for c in table["StorageDescriptor"]["Columns"] if not c["Name"].startswith("_dlt")}


def test_an_entry_follows_its_table(silt, lake):
    glue, database, url = lake
    silt.load("orders", [{"id": 1, "region": "eu", "tags": ["a"]}], "--partition", "region")
    assert sorted(t["Name"] for t in glue.get_tables(DatabaseName=database)["TableList"]) == ["orders", "orders__tags"]
    table = glue.get_table(DatabaseName=database, Name="orders")["Table"]
    assert table["TableType"] == "EXTERNAL_TABLE" and table["PartitionKeys"] == []
    assert table["Parameters"] == {"EXTERNAL": "TRUE", "table_type": "DELTA", "spark.sql.sources.provider": "delta"}
    storage = table["StorageDescriptor"]
    assert storage["Location"] == storage["SerdeInfo"]["Parameters"]["path"] == f"{url}/orders"
    assert columns(table) == {"id": "bigint", "region": "string"}
    assert KEY_ID not in str(table) and SECRET_KEY not in str(table)

    storage["Columns"][0]["Comment"] = "the key"
    edited = {"Name": "orders", "Description": "ours", "Parameters": table["Parameters"] | {"team": "sales"}}
    glue.update_table(DatabaseName=database, TableInput=edited | {"StorageDescriptor": storage})
    silt.load("orders", [{"id": 2, "region": "us", "total": 1.5}])
    silt("alter", "orders", "--add-column", "due=date")
    table = glue.get_table(DatabaseName=database, Name="orders")["Table"]
    assert columns(table) == {"id": "bigint", "region": "string", "total": "double", "due": "date"}
    assert (table["Description"], table["Parameters"]["team"]) == ("ours", "sales")
    assert table["StorageDescriptor"]["Columns"][0]["Comment"] == "the key"
    silt("restore", "orders", "--version", "0")
    assert columns(glue.get_table(DatabaseName=database, Name="orders")["Table"]) == {"id": "bigint", "region": "string"}


def test_an_entry_that_points_elsewhere_stays(silt, lake):
    glue, database, _ = lake
    glue.create_database(DatabaseInput={"Name": database})
    theirs = {"Name": "a", "Parameters": {"table_type": "DELTA"}, "StorageDescriptor": {"Location": "s3://theirs/a"}}
    glue.create_table(DatabaseName=database, TableInput=theirs)
    before = glue.get_table(DatabaseName=database, Name="a")["Table"]
    assert "points to s3://theirs/a" in silt.load("a", [{"id": 1}]).stdout
    silt.load("b", [{"id": 1}])
    assert [row.get("outcome") for row in json.loads(silt("register", "--json", code=1).stdout)] == [None, "unchanged"]
    assert glue.get_table(DatabaseName=database, Name="a")["Table"] == before


def test_keys_of_its_own_and_an_outage(silt, lake, moto):
    _, database, _ = lake
    endpoint, (nobody,) = moto.credentials["endpoint_url"], free_ports(1)

    def own(url):
        keys = {"aws_access_key_id": "glue-key-id", "aws_secret_access_key": "glue-secret", "region_name": "eu-west-1"}
        return {"DESTINATION__DELTA__CATALOG__CREDENTIALS": json.dumps(keys | {"endpoint_url": url})}

    rows, down = silt.write([{"id": 1}]), own(f"http://{HOST}:{nobody}")
    said = silt("load", rows, "-t", "t", "--load-key", "once", env=down).stdout + silt("check", env=down, code=1).stderr
    assert "the catalog was not told of t" in said and "glue-secret" not in said and "glue-key-id" not in said
    assert "already loaded" in silt("load", rows, "-t", "t", "--load-key", "once", env=own(endpoint)).stdout
    assert columns(aws_client("glue", endpoint, "eu-west-1").get_table(DatabaseName=database, Name="t")["Table"])
