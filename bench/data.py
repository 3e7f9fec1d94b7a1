"""Generates the benchmarks' input. The values follow from the row number, so every run gets the same."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path

import botocore
import duckdb


def flat(rows: int, ids: str = "i", salt: int = 0) -> str:
    """Four numbers, a boolean, two short repeated strings, an address, a note that is 30% null, and a time."""
    return f"""SELECT id, (hash(id, 1) % 100000)::BIGINT AS user_id,
        (hash(id, 2, {salt}) % 100000) / 100 + 0.01::DOUBLE AS amount,
        (hash(id, 3) % 20)::BIGINT AS quantity, hash(id, 4) % 2 = 0 AS active,
        ['new', 'paid', 'shipped', 'returned'][1 + (hash(id, 5) % 4)::INT] AS status,
        ['de', 'fr', 'us', 'br', 'jp', 'in'][1 + (hash(id, 6) % 6)::INT] AS country,
        'user' || hash(id, 7) % 10000000 || '@example.com' AS email,
        CASE WHEN hash(id, 8) % 10 >= 3 THEN md5(id::VARCHAR) END AS note,
        to_timestamp(1700000000 + id) AS created_at
        FROM (SELECT ({ids})::BIGINT AS id FROM range({rows}) t(i))"""


def as_text(query: str) -> str:
    return (
        f"SELECT * REPLACE (round(amount, 2) AS amount, strftime(created_at, '%Y-%m-%dT%H:%M:%SZ') AS created_at) FROM ({query})"
    )


def nested(rows: int) -> str:
    item = "{'sku': 'sku-' || hash(i, n) % 5000, 'quantity': (hash(i, n, 1) % 9)::BIGINT, 'price': (hash(i, n, 2) % 9999) / 100}"
    return f"""SELECT i AS id, {{'name': 'customer ' || hash(i) % 99999,
        'address': {{'city': 'city ' || hash(i, 1) % 500, 'zip': 'z' || hash(i, 2) % 99999}}}} AS customer,
        [{item} FOR n IN range(3)] AS items FROM range({rows}) t(i)"""


def string_keys(rows: int, ids: str = "i", salt: int = 0) -> str:
    return f"SELECT md5(({ids})::VARCHAR) AS id, i + {salt} AS value FROM range({rows}) t(i)"


def partitioned(rows: int, partitions: int) -> str:
    return f"SELECT *, (hash(id, 9) % {partitions})::BIGINT AS part FROM ({flat(rows)})"


def api_members(path: Path) -> None:
    """Real data: a row for each member of a structure in the descriptions of AWS's APIs that botocore ships (Apache 2.0)."""
    with path.open("w", encoding="utf-8") as out:
        for file in sorted(Path(botocore.__file__).parent.glob("data/*/*/service-2.json.gz")):
            for structure, shape in json.loads(gzip.decompress(file.read_bytes()))["shapes"].items():
                for name, member in shape.get("members", {}).items():
                    row = {"service": file.parent.parent.name, "structure": structure, "member": name} | member
                    print(json.dumps(row, ensure_ascii=False), file=out)


class Data:
    """A folder of inputs, each made once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.exists():
            partial = self.folder / f"partial-{name}"
            make(partial)
            partial.rename(path)
        return path

    def file(self, name: str, query: str) -> Path:
        kind = {"jsonl": "json", "csv": "csv", "parquet": "parquet"}[name.split(".")[1]]

        def copy(path: Path) -> None:
            duckdb.connect().execute(f"SET TimeZone = 'UTC'; COPY ({query}) TO '{path}' (FORMAT {kind})")

        return self.made(name, copy)
