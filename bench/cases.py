"""What is measured. In each case silt comes first, and the fastest of the others is its peer."""

import gzip
import json
import random
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import data
import polars
import scale
import sql
from deltalake import DeltaTable, write_deltalake
from measure import TABLE, Contender
from pyarrow import parquet

MILLION = 1_000_000
VECTORS = {"DESTINATION__DELTA__DELTALAKE_CONFIGURATION": '{"delta.enableDeletionVectors": "true"}'}
ZSTD = {"DESTINATION__DELTA__DELTALAKE_CONFIGURATION": '{"delta.parquet.compression.codec": "zstd"}'}


@dataclass
class Case:
    title: str
    contenders: Callable[[], list[Contender]]
    # same_rows is false where the contenders do not end with the same rows.
    same_rows: bool = True


class Cases:
    def __init__(self, inputs: data.Data, binaries: Path) -> None:
        self.inputs, self.binaries = inputs, binaries

    def silt(self, *args: str | Path, start: Path | None = None, name: str = "silt") -> Contender:
        return Contender(name, [self.binaries / "silt", "--quiet", "-d", "d", *args], start)

    def load(self, source: Path, *args: str, start: Path | None = None, name: str = "silt") -> Contender:
        return self.silt("load", source, "-t", "t", *args, start=start, name=name)

    def peer(self, name: str, job: str, *args: str | Path, start: Path | None = None) -> Contender:
        return Contender(name, [sys.executable, Path(__file__).with_name("peer.py"), job, TABLE, *args], start)

    def flat(self, rows: int, extension: str) -> Path:
        query = data.flat(rows)
        return self.inputs.file(f"flat-{rows}.{extension}", query if extension == "parquet" else data.as_text(query))

    def against_dlt(self, source: Path) -> list[Contender]:
        return [self.load(source), self.peer("dlt", "with_dlt", source)]

    def against_scripts(self, source: Path) -> list[Contender]:
        return [self.load(source), *(self.peer(name, f"with_{name.lower()}", source) for name in ("DuckDB", "Polars", "PyArrow"))]

    def against_polars_alone(self, source: Path) -> list[Contender]:
        silt = self.load(source)
        silt.env = ZSTD
        return [silt, self.peer("Polars' own writer", "with_polars_alone", source)]

    def against_polars(self, rows: int, extension: str, *args: str) -> list[Contender]:
        """Polars reads a workbook with calamine."""

        def make(path: Path) -> None:
            frame = polars.read_parquet(self.flat(rows, "parquet"))
            frame = frame.with_columns(polars.col("amount").round(2), polars.col("created_at").dt.replace_time_zone(None))
            if extension == "xlsx":
                frame.write_excel(path)
            else:
                # Polars writes a block for each chunk, and other writers keep theirs small.
                polars.concat(frame.iter_slices(1000), rechunk=False).write_avro(path, "snappy", name="row")

        source = self.inputs.made(f"flat-{rows}.{extension}", make)
        return [self.load(source, *args), self.peer("Polars", "with_polars", source)]

    def rejecting(self, source: Path) -> list[Contender]:
        return [self.load(source, "--on-bad-row", "reject"), self.load(source, name="silt, without rejects")]

    def gzipped(self, source: Path) -> list[Contender]:
        def make(path: Path) -> None:
            with source.open("rb") as plain, gzip.open(path, "wb", compresslevel=6) as packed:
                shutil.copyfileobj(plain, packed)

        return [self.load(self.inputs.made(source.name + ".gz", make))]

    def wide(self, count: int) -> list[Contender]:
        values = ", ".join(f"(hash(i, {column}) % 100000)::BIGINT AS c{column}" for column in range(count))
        return [self.load(self.inputs.file(f"wide-{count}.jsonl", f"SELECT {values} FROM range(50000) t(i)"))]

    def many_files(self, count: int) -> list[Contender]:
        def make(path: Path) -> None:
            path.mkdir()
            for number in range(count):
                shutil.copy(self.flat(100, "jsonl"), path / f"{number}.jsonl")

        return [self.load(self.inputs.made(f"files-{count}", make) / "*.jsonl")]

    def postgres(self, rows: int, backend: str = "") -> list[Contender]:
        """backend is dlt's. Without one, the peer is a script that reads over two connections."""
        url, silt = sql.postgres(self.flat(rows, "csv")), self.silt("run")
        silt.env = {"RESOURCES__T__SOURCE": "sql_database", "RESOURCES__T__URL": url}
        if not backend:
            return [silt, self.peer("ConnectorX, delta-rs", "copy", url, "SELECT * FROM t")]
        return [silt, self.peer(f"dlt, {backend}", "sql", url, backend)]

    def mirror(self, rows: int, against_append: bool) -> list[Contender]:
        """The tables start from the database as it would have been with another amount in every 100th row."""
        url = sql.postgres(self.flat(rows, "csv"))
        database = {"RESOURCES__T__SOURCE": "sql_database", "RESOURCES__T__URL": url}
        before = """SELECT id, user_id, CASE WHEN id % 100 = 0 THEN amount + 1 ELSE amount END AS amount, quantity, active,
            status, country, email, note, created_at FROM t"""

        def by_silt(path: Path) -> None:
            env = database | VECTORS | {"RESOURCES__T__SOURCE_TABLE": "query:" + before}
            subprocess.run([self.binaries / "silt", "--quiet", "run", "-b", path, "-d", "d"], env=env, check=True)

        def by_peer(path: Path) -> None:
            subprocess.run([sys.executable, Path(__file__).with_name("peer.py"), "copy", path, url, before], check=True)

        silt = self.silt("run", start=self.inputs.made(f"mirror-{rows}", by_silt) / "d/t")
        silt.env = database | {"RESOURCES__T__STRATEGY": "mirror"}
        if against_append:
            append = self.silt("run", name="silt, a plain append")
            append.env = database
            return [silt, append]
        return [silt, self.peer("ConnectorX, delta-rs", "mirror", url, start=self.inputs.made(f"mirror-{rows}-peer", by_peer))]

    def table(self, name: str, source: Path, env: dict[str, str] | None = None) -> Path:
        def make(path: Path) -> None:
            subprocess.run(
                [self.binaries / "silt", "--quiet", "load", source, "-b", path, "-d", "d", "-t", "t"], env=env, check=True
            )

        return self.inputs.made(name, make) / "d/t"

    def merge(self, rows: int, scattered: bool, vectors: bool = False) -> list[Contender]:
        ids = "i * 100 + hash(i) % 100" if scattered else f"i + {rows // 2}"
        changes = self.inputs.file(f"changes-{rows}-{scattered}.parquet", data.flat(rows // 100, ids, salt=1))
        plain = self.table(f"table-{rows}", self.flat(rows, "parquet"))
        # delta-rs writes no deletion vectors, so it keeps the plain table.
        own = self.table(f"table-{rows}-vectors", self.flat(rows, "parquet"), VECTORS) if vectors else plain
        return [self.load(changes, "-w", "merge", "-k", "id", start=own), self.peer("delta-rs", "merge", changes, start=plain)]

    def delete(self, rows: int, vectors: bool) -> list[Contender]:
        condition = "user_id % 100 = 7"
        plain = self.table(f"table-{rows}", self.flat(rows, "parquet"))
        own = self.table(f"table-{rows}-vectors", self.flat(rows, "parquet"), VECTORS) if vectors else plain
        return [
            self.silt("delete", "t", "--where", condition, start=own),
            self.peer("delta-rs", "delete", condition, start=plain),
        ]

    def big_merge(self, rows: int) -> list[Contender]:
        table = self.table(f"keys-{rows}", self.inputs.file(f"keys-{rows}.parquet", data.string_keys(rows)))
        changes = self.inputs.file(f"key-changes-{rows}.parquet", data.string_keys(rows // 2, "i * 3", salt=1))
        return [self.load(changes, "-w", "merge", "-k", "id", "--memory-limit", "256MiB", start=table)]

    def partitions(self, rows: int, count: int, *args: str) -> list[Contender]:
        source = self.inputs.file(f"parts-{rows}-{count}.jsonl", data.as_text(data.partitioned(rows, count)))
        return [self.load(source, "--partition", "part", *args)]

    def compact(self, *z_order: str) -> list[Contender]:
        def make(path: Path) -> None:
            rows = parquet.read_table(self.flat(MILLION, "parquet"))
            write_deltalake(path, rows.slice(0, 500))
            for start in range(500, MILLION, 500):
                parquet.write_table(rows.slice(start, 500), path / f"part-{start}.parquet")
            adds = [add(file.name, file.stat().st_size, 500) for file in path.glob("part-[1-9]*.parquet")]
            (path / f"_delta_log/{1:020}.json").write_text("".join(adds))

        table = self.inputs.made("small-files", make)
        args = ["--z-order", ",".join(z_order)] if z_order else []
        return [self.silt("compact", "t", *args, start=table), self.peer("delta-rs", "compact", *z_order, start=table)]

    def long_log(self, commits: int, files_each: int) -> list[Contender]:
        def make(path: Path) -> None:
            write_deltalake(path, parquet.read_table(self.flat(100, "parquet")))
            for version in range(1, commits + 1):
                adds = (add(f"part-{version}-{i}.parquet", 1 << 20, 1000) for i in range(files_each))
                (path / f"_delta_log/{version:020}.json").write_text("".join(adds))
            DeltaTable(path, version=commits - commits % 10 - 10 * (files_each == 1)).create_checkpoint()

        table = self.inputs.made(f"log-{commits}-{files_each}", make)
        return [self.silt("show", "t", start=table), self.peer("delta-rs", "describe", start=table)]

    def shaped(self, name: str, rows: int, row: Callable[[random.Random, int], dict[str, object]]) -> list[Contender]:
        def make(path: Path) -> None:
            rng = random.Random(1)
            with path.open("w") as out:
                out.writelines(json.dumps(row(rng, i)) + "\n" for i in range(rows))

        return [self.load(self.inputs.made(f"{name}.jsonl", make))]

    def structs(self) -> list[Contender]:
        program = Contender("silt", [self.binaries / "structs"], env={"DATASET_NAME": "d"})
        return [program, self.load(self.flat(MILLION, "jsonl"), name="silt, from JSON")]

    def cores(self) -> list[Contender]:
        both, one = self.load(self.flat(MILLION, "jsonl")), self.load(self.flat(MILLION, "jsonl"), name="silt, one core")
        one.command = ["taskset", "-c", "0", *one.command]
        return [both, one]

    def all(self) -> dict[str, Case]:
        nested = lambda: self.inputs.file("nested.jsonl", data.nested(250_000))  # noqa: E731
        return {
            "json-dlt": Case("1M flat JSON rows", lambda: self.against_dlt(self.flat(MILLION, "jsonl"))),
            "json": Case("1M flat JSON rows", lambda: self.against_scripts(self.flat(MILLION, "jsonl"))),
            "nested": Case("250,000 nested JSON rows", lambda: self.against_dlt(nested())),
            "csv": Case("1M CSV rows", lambda: self.against_scripts(self.flat(MILLION, "csv"))),
            "parquet": Case("10M Parquet rows", lambda: self.against_scripts(self.flat(10 * MILLION, "parquet"))),
            # dlt's table lacks three rare columns of this file, so the two cannot be compared.
            "real": Case(
                "botocore's API members",
                lambda: self.against_dlt(self.inputs.made("members.jsonl", data.api_members)),
                same_rows=False,
            ),
            "json-zstd": Case("1M flat JSON rows, to zstd", lambda: self.against_polars_alone(self.flat(MILLION, "jsonl"))),
            "parquet-zstd": Case(
                "10M Parquet rows, to zstd", lambda: self.against_polars_alone(self.flat(10 * MILLION, "parquet"))
            ),
            "xlsx": Case(
                "200,000 workbook rows, 256 MiB limit", lambda: self.against_polars(200_000, "xlsx", "--memory-limit", "256MiB")
            ),
            "avro": Case("1M Avro rows", lambda: self.against_polars(MILLION, "avro")),
            "json-reject": Case("1M clean JSON rows, with rejects on", lambda: self.rejecting(self.flat(MILLION, "jsonl"))),
            "csv-reject": Case("1M clean CSV rows, with rejects on", lambda: self.rejecting(self.flat(MILLION, "csv"))),
            "gzip": Case("1M flat JSON rows, gzipped", lambda: self.gzipped(self.flat(MILLION, "jsonl"))),
            "rows-10m": Case("10M flat JSON rows", lambda: [self.load(self.flat(10 * MILLION, "jsonl"))]),
            "columns-100": Case("50,000 JSON rows of 100 columns", lambda: self.wide(100)),
            "columns-1k": Case("50,000 JSON rows of 1,000 columns", lambda: self.wide(1000)),
            "inputs-1k": Case("1,000 JSON files of 100 rows", lambda: self.many_files(1000)),
            "inputs-10k": Case("10,000 JSON files of 100 rows", lambda: self.many_files(10_000)),
            "small": Case("100 JSON rows", lambda: self.against_dlt(self.flat(100, "jsonl"))),
            "postgres-script": Case("2M PostgreSQL rows", lambda: self.postgres(2 * MILLION)),
            "postgres": Case("2M PostgreSQL rows", lambda: self.postgres(2 * MILLION, "pyarrow")),
            "postgres-connectorx": Case("2M PostgreSQL rows", lambda: self.postgres(2 * MILLION, "connectorx")),
            "mirror": Case("Mirror 2M PostgreSQL rows, 1% changed", lambda: self.mirror(2 * MILLION, False)),
            "mirror-append": Case("Mirror 2M PostgreSQL rows, 1% changed", lambda: self.mirror(2 * MILLION, True)),
            "structs": Case("1M Go structs", self.structs, same_rows=False),
            "cores": Case("1M flat JSON rows, two cores", self.cores),
            "merge": Case("Upsert 100,000 scattered keys into 10M rows", lambda: self.merge(10 * MILLION, True)),
            "merge-vectors": Case("The same, with deletion vectors", lambda: self.merge(10 * MILLION, True, vectors=True)),
            "merge-clustered": Case("Upsert 100,000 neighbouring keys into 10M rows", lambda: self.merge(10 * MILLION, False)),
            "merge-1m": Case("Upsert 10,000 scattered keys into 1M rows", lambda: self.merge(MILLION, True)),
            "merge-1m-clustered": Case("Upsert 10,000 neighbouring keys into 1M rows", lambda: self.merge(MILLION, False)),
            "delete": Case("Delete a scattered 1% of 10M rows", lambda: self.delete(10 * MILLION, False)),
            "delete-vectors": Case("The same delete, with deletion vectors", lambda: self.delete(10 * MILLION, True)),
            "keys-2m": Case("Upsert 1M string keys into 2M rows, 256 MiB limit", lambda: self.big_merge(2 * MILLION)),
            "keys-20m": Case("Upsert 10M string keys into 20M rows, 256 MiB limit", lambda: self.big_merge(20 * MILLION)),
            "partitions-1k": Case("1M JSON rows into 1,000 partitions", lambda: self.partitions(MILLION, 1000)),
            "partitions-10k": Case(
                "4M JSON rows into 10,000 partitions, 256 MiB limit",
                lambda: self.partitions(4 * MILLION, 10_000, "--memory-limit", "256MiB"),
            ),
            "compact": Case("Compact 2,000 files", self.compact),
            "z-order": Case("Z-order 2,000 files", lambda: self.compact("user_id", "amount")),
            "commits": Case("Open a table of 10,000 commits", lambda: self.long_log(10_000, 1), same_rows=False),
            "files": Case("Open a table of 1M files", lambda: self.long_log(100, 10_000), same_rows=False),
            "scale-commit": Case(
                "Commit 10,000 results with 1M files",
                lambda: scale.commit(self.inputs, self.binaries / "silt", self.flat(100, "jsonl"), 10_000, 100),
            ),
            "scale-workers": Case(
                "4M JSON rows as 8 tasks, on two workers of one core each",
                lambda: scale.workers(self.binaries / "silt", self.flat(4 * MILLION, "jsonl"), 8),
            ),
            "sparse": Case("200,000 JSON rows, 10 of 500 columns each", lambda: self.shaped("sparse", 200_000, sparse)),
            "shuffled": Case("200,000 JSON rows, keys in changing order", lambda: self.shaped("shuffled", 200_000, shuffled)),
            "escapes": Case("200,000 JSON rows, text full of escapes", lambda: self.shaped("escapes", 200_000, escapes)),
        }


def add(path: str, size: int, rows: int) -> str:
    stats = json.dumps({"numRecords": rows})
    return (
        json.dumps({"add": dict(path=path, partitionValues={}, size=size, modificationTime=1, dataChange=True, stats=stats)})
        + "\n"
    )


def sparse(rng: random.Random, i: int) -> dict[str, object]:
    return {f"c{column}": i if column % 2 else f"text {i}" for column in rng.sample(range(500), 10)}


def shuffled(rng: random.Random, i: int) -> dict[str, object]:
    return {f"c{column}": i if column % 2 else f"text {i}" for column in rng.sample(range(10), 10)}


def escapes(rng: random.Random, i: int) -> dict[str, object]:
    return {f"c{column}": f'"é"\n\\{rng.random()}\t😀{i}' for column in range(4)}
