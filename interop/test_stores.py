"""Every store, on a real server: the conformance suite, then the binary, with delta-rs reading back."""

import dataclasses
import json
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, Silt
from deltalake import DeltaTable, QueryBuilder
from older_peers import append_with_lock
from servers import Server, aws_client, azurite, fake_gcs, moto, moto_dynamodb, seaweedfs, sshd  # noqa: F401

# Only servers that take a page of uploads quickly have their listings paged here.
SUITE_FLAGS = {
    "moto": [],
    "moto_dynamodb": [],
    "seaweedfs": ["-racers=2"],
    "azurite": [],
    "fake_gcs": ["-page-size=1000"],
    "sshd": ["-page-size=200"],
}


@pytest.fixture(params=SUITE_FLAGS)
def kind(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def server(request: pytest.FixtureRequest, kind: str) -> Server:
    return request.getfixturevalue(kind).fresh()


@pytest.fixture(scope="session")
def suite(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("suite") / "conformance"
    subprocess.run(["go", "test", "-c", "-tags", "conformance", "-o", path, "./interop/conformance"], cwd=ROOT, check=True)
    return path


def run_suite(suite: Path, server: Server, *flags: str) -> None:
    done = subprocess.run([suite, "-test.timeout=2m", *flags], env=os.environ | server.env, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[:4000]


def pairs(rows: list[dict]) -> list[tuple]:
    return sorted((row["id"], row["name"]) for row in rows)


def test_conformance(suite: Path, server: Server, kind: str) -> None:
    run_suite(suite, server, "-test.run=TestStore", *SUITE_FLAGS[kind])


def test_check_load_merge_and_read(silt: Silt, server: Server, kind: str) -> None:
    silt.env |= server.env
    if kind != "seaweedfs":  # It keeps each loser of a race waiting for seconds.
        assert json.loads(silt("check", "--json").stdout)["ok"]
    rows = [{"id": i, "name": "old", "region": f"a b/{i % 2}+%", "tags": [i]} for i in range(4)]
    silt.load("orders", rows[:3], "-w", "merge", "-k", "id", "--partition", "region")
    silt.load("orders", [row | {"name": "new"} for row in rows[2:]], "-w", "merge", "-k", "id")
    want = [(0, "old"), (1, "old"), (2, "new"), (3, "new")]
    assert pairs(silt.rows("orders")) == want
    assert pairs(silt.rows(server.table("orders"))) == want
    assert sorted(row["value"] for row in silt.rows("orders__tags")) == [0, 1, 2, 3]
    assert [table["table_name"] for table in json.loads(silt("tables", "--json").stdout)] == ["orders", "orders__tags"]
    if kind == "sshd":
        table = DeltaTable("/" + server.table("orders").split("/", 3)[3])
    else:
        table = DeltaTable(server.table("orders"), storage_options=server.storage_options)
    # Not to_pyarrow_table, which drops the first folder of an az:// URL.
    read = QueryBuilder().register("orders", table).execute("select id, name from orders").read_all()
    assert pairs(pa.table(read).to_pylist()) == want


def test_files_source(silt: Silt, suite: Path, server: Server) -> None:
    silt.write([{"id": 1, "name": "json"}], "seed/landing/a b/1.jsonl")
    pq.write_table(pa.table({"id": [2], "name": ["parquet"]}), silt.folder / "seed/landing/2.parquet")
    run_suite(suite, server, "-test.run=TestSeed", f"-seed={silt.folder}/seed")
    silt.env |= server.env
    silt.configure(f"""
        [resources.texts]
        source = "files"
        path = "{server.url}/landing/**/*.jsonl"
        [resources.columns]
        source = "files"
        path = "{server.url}/landing/2.parquet"
    """)
    silt("run")
    silt("run")
    assert pairs(silt.rows("texts") + silt.rows("columns")) == [(1, "json"), (2, "parquet")]


def test_delta_rs_shares_the_lock(silt: Silt, moto_dynamodb: Server) -> None:
    server = moto_dynamodb.fresh()
    silt.env |= server.env
    rows = pa.table({"id": [1], "name": ["x"]})
    pq.write_table(rows, silt.folder / "rows.parquet")
    for _ in range(2):
        silt("load", "rows.parquet")
        assert append_with_lock(server.table("rows"), rows, server.storage_options)
    items = aws_client("dynamodb", server.credentials["endpoint_url"]).query(
        TableName="locks",
        KeyConditionExpression="tablePath = :path",
        ExpressionAttributeValues={":path": {"S": server.table("rows")}},
    )["Items"]
    assert [(item["fileName"]["S"], item["complete"]["S"]) for item in items] == [(f"{n:020}.json", "true") for n in range(4)]
    assert len(silt.rows("rows")) == 4


@pytest.mark.parametrize(
    ("name", "url", "credentials", "advice"),
    [
        ("seaweedfs", None, {"aws_secret_access_key": "not-the-secret"}, "aws_secret_access_key"),
        ("moto", "s3://absent", {}, "there is no bucket absent"),
        ("azurite", "az://absent", {}, "there is no container absent"),
        ("azurite", None, {"azure_storage_account_key": "bm90LXRoZS1rZXk="}, "credentials"),
        ("fake_gcs", "gs://absent", {}, "there is no bucket absent"),
        ("sshd", None, {"sftp_key_passphrase": "not-the-phrase"}, "sftp_key_passphrase"),
        ("sshd", None, {"sftp_known_hosts": os.devnull}, "the host key"),
    ],
)
def test_check_says_what_to_fix(
    request: pytest.FixtureRequest, silt: Silt, name: str, url: str | None, credentials: dict[str, str], advice: str
) -> None:
    good = request.getfixturevalue(name)
    bad = dataclasses.replace(good, url=url or good.url, credentials=good.credentials | credentials)
    process = silt.start("check", env=bad.env)
    out, err = process.communicate(timeout=60)
    assert process.returncode in (1, 2) and advice in err, err
    assert not any(value in out + err for value in credentials.values() if value != os.devnull)
