"""What the tests of pg_replication share."""

import contextlib
import json
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

from conftest import Silt
from databases import Database
from readers import by_delta_rs, pick

VECTORS = '[destination.delta]\ndeltalake_configuration = { "delta.enableDeletionVectors" = "true" }\n'
# Text that PostgreSQL cannot compress, and so stores apart from its row.
LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 200))"


def declare(silt: Silt, db: Database, top: str = "", **settings: object) -> None:
    settings = {"source": "pg_replication", "url": db.url, "source_table": "public.*"} | settings
    silt.configure(top + "[resources.shop]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))


def differences(silt: Silt, db: Database, *tables: str) -> dict[str, tuple[list[Any], list[Any]]]:
    """The first rows that only the database has, and that only delta-rs finds, of each table with any."""
    found = {}
    listed = (
        "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace "
        "AND relkind IN ('r', 'p') AND NOT relispartition"
    )
    for table in tables or [name for (name,) in db(listed)]:
        with db.connect() as cursor:
            cursor.execute(f'SELECT * FROM "{table}"')
            names = [column.name for column in cursor.description]
            wanted = pick([dict(zip(names, row, strict=True)) for row in cursor.fetchall()], *names)
        got = pick(by_delta_rs(silt.path(table)), *names)
        if sorted(map(hash, got)) != sorted(map(hash, wanted)):
            found[table] = (list(set(wanted) - set(got))[:3], list(set(got) - set(wanted))[:3])
    return found


def run_level(silt: Silt, db: Database, *args: str) -> str:
    """Runs silt, after which each table must equal the database's. Returns the summary."""
    out = silt("run", *args).stdout
    assert differences(silt, db) == {}, out
    silt("diff")
    return out


def slots(db: Database) -> dict[str, int]:
    """How far each of the database's slots has been moved."""
    return dict(
        db("SELECT slot_name, (confirmed_flush_lsn - '0/0')::int8 FROM pg_replication_slots WHERE database = current_database()")
    )


def present(db: Database) -> int:
    return db("SELECT (pg_current_wal_flush_lsn() - '0/0')::int8")[0][0]


def wait_until(condition: Callable[[], object], seconds: float = 90) -> None:
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.1)


@contextlib.contextmanager
def following(silt: Silt) -> Iterator[subprocess.Popen[bytes]]:
    """Follows until the block ends, and must then stop well. The output goes to follow.log."""
    with open(silt.folder / "follow.log", "ab") as log:
        process = subprocess.Popen([silt.binary, "run", "--follow", "--every", "200ms"], cwd=silt.folder, stdout=log, stderr=log)
    try:
        yield process
        if process.poll() != -signal.SIGKILL:
            process.terminate()
            assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        print((silt.folder / "follow.log").read_text()[-3000:])
