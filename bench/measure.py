"""Times whole processes, and checks what they wrote."""

import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
from deltalake import DeltaTable, QueryBuilder
from pyarrow import parquet

TABLE = "lake/d/t"


@dataclass
class Contender:
    """A command that runs in a fresh folder, where it finds or makes the table lake/d/t."""

    name: str
    command: Sequence[str | Path]
    # start is a table to copy there first.
    start: Path | None = None
    env: dict[str, str] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    peak: int = 0
    written: int = 0
    digest: object = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def data_files(dataset: Path) -> set[Path]:
    return {path for path in dataset.glob("t*/**/*") if path.suffix in (".parquet", ".bin")}


def data_bytes(path: Path) -> int:
    """The size of a file less its _dlt_ columns, which only some contenders write."""
    size = path.stat().st_size
    if path.suffix == ".parquet":
        footer = parquet.read_metadata(path)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            chunks = map(group.column, range(group.num_columns))
            size -= sum(chunk.total_compressed_size for chunk in chunks if chunk.path_in_schema.startswith("_dlt_"))
    return size


def run_once(contender: Contender, scratch: Path, launcher: Path, check: bool) -> None:
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        if contender.start:
            shutil.copytree(contender.start, folder / TABLE, copy_function=os.link)
        before = data_files(folder / "lake/d")
        os.sync()
        env = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "AWS_EC2_METADATA_DISABLED": "true"} | contender.env
        result = subprocess.run([launcher, *contender.command], cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
        seconds, peak = result.stdout.split()
        contender.seconds.append(float(seconds))
        contender.peak = max(contender.peak, int(peak))
        contender.written = sum(map(data_bytes, data_files(folder / "lake/d") - before))
        if check:
            contender.digest = {path.name: digest(path) for path in sorted((folder / "lake/d").glob("t*"))}


@contextmanager
def one_core() -> Iterator[None]:
    """deltalake 1.5.0 applies deletion vectors to the wrong rows when it plans a scan of a large file for several cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def digest(table: Path) -> object:
    """The number of rows and a sum of their hashes, as delta-rs reads them. dlt's own columns differ from run to run."""
    opened = DeltaTable(table)
    names = sorted(column.name for column in opened.schema().fields if not column.name.startswith("_dlt_"))
    quoted = [f'"{name}"' for name in names]
    connection = duckdb.connect()
    with one_core():
        connection.register("rows", QueryBuilder().register("t", opened).execute(f"SELECT {', '.join(quoted)} FROM t"))
    values = ", ".join(f"epoch_us({name})" if name in ('"created_at"', '"_kafka__ts__value"') else name for name in quoted)
    return names, connection.execute(f"SELECT count(*), sum(hash({values})) FROM rows").fetchall()
