"""A replica under a dry run, silt status and the metrics."""

import json
import time
from datetime import UTC, datetime

from conftest import Silt
from databases import Database, postgres, postgres_server  # noqa: F401
from replicas import declare, following, run_level, slots, wait_until

TABLES = (
    "CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a SELECT generate_series(1, 50)"
)


def counts(out: str) -> dict[str, tuple[int, int, int]]:
    tables = json.loads(out)["loads"][0]["tables"]
    return {t["table_name"]: (t["rows_inserted"], t["rows_updated"], t["rows_deleted"]) for t in tables}


def test_a_dry_run_changes_neither_the_server_nor_the_bucket(silt: Silt, postgres: Database) -> None:
    postgres(TABLES)
    declare(silt, postgres)
    assert counts(silt("run", "--dry-run", "--json").stdout) == {"a": (50, 0, 0), "b": (0, 0, 0)}
    assert counts(silt("run", "--dry-run", "--sample", "7", "--json").stdout)["a"] == (7, 0, 0)
    assert slots(postgres) == {} and postgres("SELECT 1 FROM pg_publication") == []
    assert not (silt.folder / "lake").exists()
    run_level(silt, postgres)
    postgres("DELETE FROM a WHERE id = 1; UPDATE a SET n = 1 WHERE id IN (2, 3); INSERT INTO b VALUES (1)")
    before = slots(postgres), sorted((silt.folder / "lake").rglob("*"))
    assert counts(silt("run", "--dry-run", "--json").stdout) == {"a": (0, 2, 1), "b": (1, 0, 0)}
    assert (slots(postgres), sorted((silt.folder / "lake").rglob("*"))) == before
    run_level(silt, postgres, "--metrics-file", "m.prom")
    metrics = (silt.folder / "m.prom").read_text()
    assert 'silt_rows_total{resource="shop",table="a"} 2' in metrics
    assert "silt_retained_wal_bytes{" in metrics and "silt_stream_lag_seconds{" in metrics


def test_a_quiet_replica_succeeds_and_one_with_a_failing_table_does_not(silt: Silt, postgres: Database) -> None:
    def succeeded_after(moment: datetime) -> bool:
        last = json.loads(silt("status", "--json").stdout)[0]["last_success"]
        return last is not None and datetime.fromisoformat(last) > moment

    postgres(TABLES)
    declare(silt, postgres, max_latency="200ms")
    run_level(silt, postgres)
    with following(silt):
        for _ in range(2):
            now = datetime.now(UTC)
            wait_until(lambda now=now: succeeded_after(now))
        postgres("ALTER TABLE b DROP CONSTRAINT b_pkey")
        wait_until(lambda: "failed" in silt("status").stdout)
        failed = datetime.now(UTC)
        postgres("DELETE FROM a WHERE id = 1")
        wait_until(lambda: len(silt.rows("a")) == 49)
        time.sleep(1)
        assert not succeeded_after(failed)
        postgres("ALTER TABLE b ADD PRIMARY KEY (id)")
        wait_until(lambda: succeeded_after(failed))
