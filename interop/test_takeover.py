"""silt carries on in a table that dlt, or an earlier silt, has loaded."""

import os

import dlt
import pytest
from conftest import Silt
from databases import Database, postgres, postgres_server  # noqa: F401
from dlt.sources.filesystem import filesystem, read_jsonl
from readers import by_delta_rs, pick
from test_dlt import UPSERT, dlt_reads, orders, run_dlt
from test_dlt import declare as declare_orders
from test_sql import declare, loaded


@pytest.mark.parametrize(("names", "nothing_new"), [(["events"], True), (["events", "others"], False), ([None], False)])
def test_each_of_dlts_files_is_loaded_once(silt: Silt, names: list[str | None], nothing_new: bool) -> None:
    def arrive(n: int, second: int, folder: str | None = "events") -> None:
        at = (1_700_000_000 + second) * 10**9 + 123_456_789
        os.utime(silt.write([{"id": n}], f"in/{folder}/{n} é.jsonl"), ns=(at, at))

    arrive(1, 10)
    arrive(2, 20)
    arrive(9, 90, "others")
    for name in names:
        cursor = dlt.sources.incremental("modification_date")
        rows = filesystem(str(silt.folder / "in" / (name or "events")), file_glob="*.jsonl", incremental=cursor) | read_jsonl()
        run_dlt(silt, rows.with_name(name) if name else rows, table_name=name or "events")
    silt.configure('[resources.events]\nsource = "files"\npath = "in/events/*.jsonl"\n')
    if nothing_new:
        silt("run")
    arrive(3, 20)
    arrive(4, 30)
    run = silt("run")
    assert ("2 files counted as loaded by dlt" in run.stdout + run.stderr) != nothing_new
    arrive(5, 0)
    silt("run")
    silt("run")
    assert pick(by_delta_rs(silt.path("events")), "id") == [(n,) for n in range(1, 6)]


def test_an_inet_key_of_dlts_matches(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE orders (ip inet PRIMARY KEY, v integer)")
    postgres("INSERT INTO orders VALUES ('192.0.2.7', 0), ('192.0.2.0/24', 0), ('2001:db8::/32', 0), ('2001:db8::1', 0)")
    dlt_reads(silt, postgres, UPSERT, cursor=None)
    postgres("UPDATE orders SET v = 1")
    declare_orders(silt, postgres, 'write_disposition = "merge"')
    silt("run")
    assert orders(silt, "ip", "v") == sorted(postgres("SELECT ip, v FROM orders"), key=repr)


def test_an_inet_key_with_its_mask_matches(silt: Silt, postgres: Database) -> None:
    postgres("CREATE TABLE t (ip inet PRIMARY KEY, v integer)", "INSERT INTO t VALUES ('192.0.2.0/24', 0), ('192.0.2.7', 0)")
    declare(silt, postgres.url, source_table="query:SELECT ip::text, v FROM t", write_disposition="merge", primary_key="ip")
    silt("run")
    postgres("UPDATE t SET v = 1")
    declare(silt, postgres.url, write_disposition="merge")
    silt("run")
    assert loaded(silt, "ip", "v") == [("192.0.2.0/24", 1), ("192.0.2.7/32", 1)]
    silt("run", "--refresh")
    silt("run")
    assert loaded(silt, "ip", "v") == [("192.0.2.0/24", 1), ("192.0.2.7", 1)]
