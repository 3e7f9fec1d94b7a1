"""The two jobs that need an older peer. Each peer is installed into .cache on first use, and runs in a process of its own."""

import functools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

CACHE = Path(__file__).resolve().parent.parent / ".cache"
# The last release that takes the lock in DynamoDB.
DELTALAKE = ("deltalake==1.5.0",)
# The last release whose Delta reader is a wheel.
DUCKDB = ("duckdb==1.5.5", "duckdb-extension-delta==1.5.5")


@functools.cache
def process_with(pins: tuple[str, ...]) -> ProcessPoolExecutor:
    """A process in which these packages take the place of the usual ones."""
    from servers import install

    folder = CACHE / pins[0].replace("==", "-")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile"]
    install(folder, [*pip, "--target", folder, *pins])
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prefer, (str(folder),))


def _prefer(folder: str) -> None:
    sys.path.insert(0, folder)


def append_with_lock(table: str, rows: pa.Table, storage_options: dict[str, str] | None) -> bool:
    """Appends as delta-rs did with the DynamoDB provider. It is False if delta-rs gave up the commit."""
    return process_with(DELTALAKE).submit(append, table, rows, storage_options).result()


def append(table: str, rows: pa.Table, storage_options: dict[str, str] | None) -> bool:
    """The same with the deltalake of this process."""
    from deltalake import write_deltalake
    from deltalake.exceptions import CommitFailedError

    try:
        write_deltalake(table, rows, mode="append", storage_options=storage_options)
    except CommitFailedError:
        return False
    return True


def delta_scan(path: str, where: str, columns: str = "*") -> pa.Table:
    """Reads with DuckDB's own Delta reader, which is loaded from its wheel and never downloaded."""
    return process_with(DUCKDB).submit(_delta_scan, path, where, columns).result()


@functools.cache
def _duck() -> Any:
    import duckdb
    import duckdb_extension_delta

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    extension = next(Path(duckdb_extension_delta.__file__).parent.rglob("delta.duckdb_extension"))
    return connection.execute(f"LOAD '{extension}'; SET TimeZone = 'UTC'")


def _delta_scan(path: str, where: str, columns: str) -> pa.Table:
    return _duck().execute(f"SELECT {columns} FROM delta_scan(?) WHERE {where}", [path]).to_arrow_table()
