"""Measures pg_replication against a server of its own. Run it with the Python of .cache/venv."""

import argparse
import bisect
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "interop"))

from databases import Postgres, run_postgres  # type: ignore[import-not-found]  # noqa: E402

BIN = ROOT / ".cache/bench/bin"
COLUMNS = "id bigint, user_id bigint, amount float8, active boolean, status text, email text, created_at timestamptz"
VALUES = "i, i % 9973, i % 100000 / 100.0, i % 2 = 0, 'new', 'user' || i || '@example.org', now() - i * interval '1 second'"
PRESENT = "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8"


def fill(db: Postgres, table: str, rows: int) -> None:
    db(f"CREATE TABLE {table} ({COLUMNS})", f"INSERT INTO {table} SELECT {VALUES} FROM generate_series(1, {rows}) i")
    db(f"ALTER TABLE {table} ADD PRIMARY KEY (id)", f"VACUUM (FREEZE) {table}")


def declare(db: Postgres, folder: Path, vectors: bool) -> None:
    (folder / "config.toml").write_text(f"""
        destination.delta.deltalake_configuration = {{ "delta.enableDeletionVectors" = "{str(vectors).lower()}" }}
        [resources.db]
        source = "pg_replication"
        url = "{db.url}"
        source_table = "public.*"
        slot_name = "silt"
        pub_name = "silt"
        {'max_latency = "5s"' if vectors else ""}
    """)


def timed(folder: Path, *command: str | Path) -> tuple[float, int]:
    """Seconds, and peak MiB."""
    seconds, peak = subprocess.run([BIN / "launch", *command], cwd=folder, stdout=subprocess.PIPE, check=True).stdout.split()
    return float(seconds), int(peak) >> 20


def silt(folder: Path, command: str) -> tuple[float, int]:
    return timed(folder, BIN / "silt", "--quiet", command)


def catch_up(db: Postgres, folder: Path, _: int) -> str:
    """1M changes to 2M rows, in transactions of 60 updates, 30 inserts and 10 deletes."""
    fill(db, "t", 2_000_000)
    declare(db, folder, vectors=False)
    silt(folder, "run")
    db(f"""DO $$ BEGIN FOR n IN 0..9999 LOOP
        UPDATE t SET amount = amount + 1, status = 'paid' WHERE id = ANY (ARRAY(
            SELECT (n * 60 + k)::int8 * 7919 % 1800000 + 1 FROM generate_series(0, 59) k));
        INSERT INTO t SELECT {VALUES} FROM generate_series(2000001 + n * 30, 2000030 + n * 30) i;
        DELETE FROM t WHERE id = ANY (ARRAY(SELECT (n * 10 + k)::int8 * 7919 % 200000 + 1800001 FROM generate_series(0, 9) k));
        COMMIT; END LOOP; END $$""")
    db("VACUUM t", "CHECKPOINT", "SELECT pg_copy_logical_replication_slot('silt', 'saved')")
    end = db("SELECT pg_current_wal_flush_lsn()")[0][0]
    shutil.copytree(folder / "lake", folder / "saved")
    drain = [db.programs / "pg_recvlogical", "-d", db.url.replace("+psycopg2", ""), "-S", "silt", "--start", "-E", end]
    drain += ["-f", os.devnull, "-F", "0", "-o", "proto_version=1", "-o", "publication_names=silt"]
    peer: list[tuple[float, int]] = []
    own: list[tuple[float, int]] = []
    for _ in range(5):
        for results, command in ((peer, drain), (own, [BIN / "silt", "--quiet", "run"])):
            while db("SELECT 1 FROM pg_replication_slots WHERE active"):
                time.sleep(0.1)
            db("SELECT pg_drop_replication_slot('silt')", "SELECT pg_copy_logical_replication_slot('saved', 'silt')")
            shutil.rmtree(folder / "lake")
            shutil.copytree(folder / "saved", folder / "lake")
            results.append(timed(folder, *command))
    silt(folder, "diff")
    theirs, ours = (statistics.median(seconds for seconds, _ in results) for results in (peer, own))
    peak = max(peak for _, peak in own)
    return f"silt {ours:.2f} s and {peak} MiB, pg_recvlogical {theirs:.2f} s: {theirs / ours:.0%} of its rate"


def lag(db: Postgres, folder: Path, minutes: int) -> str:
    """2,000 scattered updates a second to 20M rows. A transaction's lag ends when the stream's ledger has passed it."""
    rows = 20_000_000
    fill(db, "t", rows)
    declare(db, folder, vectors=True)
    silt(folder, "run")
    (ledger,) = folder.glob("lake/*/_silt/streams/*/db.json")
    sent: list[tuple[int, float]] = []

    def write() -> None:
        rng, start = random.Random(1), time.monotonic()
        with db.connect() as cursor:
            for n in range(minutes * 60 * 20):
                time.sleep(max(0, start + n / 20 - time.monotonic()))
                keys = [rng.randrange(rows) + 1 for _ in range(100)]
                cursor.execute("UPDATE t SET amount = amount + 1 WHERE id = ANY (%s)", (keys,))
                cursor.execute(PRESENT)
                sent.append((cursor.fetchone()[0], time.monotonic()))

    lags: list[float] = []
    memory: list[int] = []
    with subprocess.Popen([BIN / "silt", "--quiet", "run", "--follow"], cwd=folder) as process:
        writer = threading.Thread(target=write)
        writer.start()
        while (writer.is_alive() or len(lags) < len(sent)) and process.poll() is None:
            time.sleep(0.05)
            stored = json.loads(ledger.read_text())["complete"][""]["offset"]
            lags += [time.monotonic() - at for _, at in sent[len(lags) : bisect.bisect(sent, stored, key=lambda s: s[0])]]
            memory.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20)
        process.terminate()
    silt(folder, "diff")
    peaks = [max(memory[len(memory) * part // 4 : len(memory) * (part + 1) // 4]) for part in range(4)]
    rate, files = 100 * len(sent) / (sent[-1][1] - sent[0][1]), len(list(folder.glob("lake/*/t/*.parquet")))
    return (
        f"{rate:.0f} changes a second; "
        f"lag {statistics.median(lags):.1f} s at the median, {statistics.quantiles(lags, n=100)[98]:.1f} s "
        f"at the 99th percentile; peak MiB by quarter {peaks}; {files} files written"
    )


def tables(db: Postgres, folder: Path, _: int) -> str:
    """100 tables of 50,000 rows, of which a fifth then change in turn."""
    for n in range(100):
        fill(db, f"t{n}", 50_000)
    declare(db, folder, vectors=False)
    copy = silt(folder, "run")
    db(*(f"UPDATE t{n} SET amount = 0 WHERE id % 25 = {part}" for part in range(5) for n in range(100)))
    changes = silt(folder, "run")
    silt(folder, "diff")
    return "the copy {:.1f} s and {} MiB, the changes {:.1f} s and {} MiB".format(*copy, *changes)


def main() -> None:
    cases = {"catch-up": catch_up, "lag": lag, "tables": tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--minutes", type=int, default=20, help="how long lag runs")
    args = parser.parse_args()
    subprocess.run(["go", "build", "-o", f"{BIN}/", "./cmd/silt", "./bench/launch"], cwd=ROOT, check=True)
    with run_postgres() as db, tempfile.TemporaryDirectory(dir=BIN.parent) as folder:
        print(cases[args.case](db, Path(folder), args.minutes))


if __name__ == "__main__":
    main()
