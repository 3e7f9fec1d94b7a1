"""Loads a local API with silt and with dlt in turn, and times dependent requests against the least that they can take."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

ROOT = Path(__file__).resolve().parent.parent
PARENTS, PAGE_ROWS, DELAY = 2000, 100, 0.03
PAGINATORS = {"offset": {"type": "offset", "limit": PAGE_ROWS}, "link": {"type": "json_link"}}
REPLIES = {"path": "parents/{resources.parents.id}/replies", "data_selector": "$", "paginator": "single_page"}
PEER = """
import json, sys, dlt
from dlt.sources.rest_api import rest_api_source
pipeline = dlt.pipeline("bench", "work", destination=dlt.destinations.filesystem("lake"), dataset_name="silt_dataset")
pipeline.run(rest_api_source(json.loads(sys.argv[1])), table_format="delta")
"""


def timed(command: list[Any], config: str, table: str) -> tuple[float, pa.Table]:
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "config.toml").write_text(config)
        start = time.perf_counter()
        subprocess.run(command, cwd=name, check=True, env=os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false"})
        seconds = time.perf_counter() - start
        rows = pq.read_table(DeltaTable(Path(name) / "lake" / "silt_dataset" / table).file_uris())
        return seconds, rows.select(sorted(column for column in rows.column_names if not column.startswith("_dlt_")))


def section(name: str, url: str, endpoint: Any, more: str = "") -> str:
    return f'[resources.{name}]\nsource = "rest_api"\nurl = "{url}"\nendpoint = {json.dumps(json.dumps(endpoint))}\n{more}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = range(parser.parse_args().runs)
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(["go", "build", "-o", name, "./cmd/silt", "./bench/api"], cwd=ROOT, check=True)
        with subprocess.Popen([Path(name) / "api"], stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                measure([Path(name) / "silt", "run", "--quiet"], server.stdout.readline().strip(), runs)
            finally:
                server.kill()


def measure(silt: list[Any], url: str, runs: range) -> None:
    print("| 500,000 rows | silt, seconds | dlt | Ratio (target 15) |\n|---|---|---|---|")
    for kind, paginator in PAGINATORS.items():
        endpoint = {"data_selector": "data", "paginator": paginator}
        peer = json.dumps({"client": {"base_url": url}, "resources": [{"name": "rows", "endpoint": endpoint}]})
        ours, theirs = [], []
        for _ in runs:
            seconds, rows = timed(silt, section("rows", url, endpoint), "rows")
            peer_seconds, peer_rows = timed([sys.executable, "-c", PEER, peer], "", "rows")
            assert len(rows) == 500_000 and rows.sort_by("id").equals(peer_rows.sort_by("id").cast(rows.schema))
            ours.append(seconds)
            theirs.append(peer_seconds)
        own, other = statistics.median(ours), statistics.median(theirs)
        print(f"| by {kind} | {own:.2f} | {other:.1f} | {other / own:.0f} |", flush=True)
    print("\n| 2,000 dependent requests | Seconds | The least | Ratio (target 1.3) |\n|---|---|---|---|")
    for concurrency in (8, 32):
        limit = f"max_concurrency = {concurrency}"
        config = section("parents", url, {"data_selector": "data", "paginator": "json_link"}, limit)
        config += section("replies", url, REPLIES, limit)
        results = [timed(silt, config, "replies") for _ in runs]
        assert all(len(rows) == 2 * PARENTS for _, rows in results)
        own, least = statistics.median(seconds for seconds, _ in results), PARENTS * DELAY / concurrency
        print(f"| {concurrency} at once | {own:.2f} | {least:.2f} | {own / least:.2f} |", flush=True)


if __name__ == "__main__":
    main()
