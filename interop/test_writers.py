"""Many processes write one table, with delta-rs among them."""

from concurrent.futures import ThreadPoolExecutor

import older_peers
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from readers import by_delta_rs, pick
from servers import moto, moto_dynamodb  # noqa: F401


def finish(processes):
    for process in processes:
        _, errors = process.communicate(timeout=600)
        assert process.returncode == 0, errors


@pytest.mark.parametrize("kind", ["disk", "moto", "moto_dynamodb"])
def test_delta_rs_appends_beside_silt(silt, request, kind):
    table, options = silt.path("t"), None
    if kind != "disk":
        server = request.getfixturevalue(kind).fresh()
        silt.env |= server.env
        table, options = server.table("t"), server.storage_options

    def start(ids, *args):
        path = silt.folder / f"{ids[0]}.parquet"
        pq.write_table(pa.table({"id": ids}), path)
        return silt.start("load", path, "-t", "t", *args)

    def append():
        write = older_peers.append_with_lock if kind == "moto_dynamodb" else older_peers.append
        i, refusals = 100, 0
        while i < 106:
            if write(table, pa.table({"id": [i]}), options):
                i += 1
            else:
                # delta-rs gives up an append when a concurrent commit removes a file, which each of the merges may.
                refusals += 1
                assert refusals <= 3

    finish([start([0])])
    with ThreadPoolExecutor() as pool:
        appended = pool.submit(append)
        finish([start([i]) for i in range(1, 5)] + [start([i, 50], "-w", "merge", "-k", "id") for i in range(5, 8)])
        appended.result()
    assert sorted(row["id"] for row in by_delta_rs(table, storage_options=options)) == [*range(8), 50, *range(100, 106)]


def test_processes_merge_nested_rows(silt):
    def rows(writer):
        return [{"id": key, "by": writer, "items": [{"by": writer}] * (1 + writer % 3)} for key in (writer, writer + 1, -1)]

    finish([silt.start("load", silt.write(rows(writer)), "-t", "t", "-w", "merge", "-k", "id") for writer in range(16)])
    roots = by_delta_rs(silt.path("t"))
    assert sorted(row["id"] for row in roots) == list(range(-1, 17))
    want = [row for row in roots for _ in range(1 + row["by"] % 3)]
    assert pick(by_delta_rs(silt.path("t__items")), "_dlt_parent_id", "by") == pick(want, "_dlt_id", "by")
