"""Loads a Kafka topic beside two consumers, and prints a Markdown table. Start it through bench/run kafka."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Contender, run_once

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".cache" / "bench"
sys.path.append(str(ROOT / "interop"))

from brokers import Broker, run_broker  # type: ignore[import-not-found]  # noqa: E402


def fill(broker: Broker, records: int, compression: str) -> str:
    """Returns a topic of four partitions, whose records have about 200 bytes."""
    topic: str = broker.topic(4, "events")
    chance = random.Random(1)
    producer = broker.producer(compression_type=compression, linger_ms="50")
    for n in range(records):
        row = {
            "id": n,
            "user_id": chance.randrange(10**6),
            "event": chance.choice(["view", "click", "add_to_cart", "purchase"]),
            "url": f"https://shop.example.com/products/{chance.randrange(10**5)}",
            "amount": chance.randrange(10**5) / 100,
            "country": chance.choice(["DE", "US", "JP", "BR"]),
            "mobile": chance.random() < 0.6,
            "created_at": f"2026-01-{1 + n % 28:02}T{n % 24:02}:{n % 60:02}:{n % 59:02}Z",
        }
        producer.produce(topic, json.dumps(row), str(n))
        if n % 50_000 == 0:
            producer.flush()
    producer.flush()
    return topic


def contenders(server: str, topic: str, records: int) -> list[Contender]:
    settings = {"SOURCE": "kafka", "BOOTSTRAP_SERVERS": server, "TOPICS": topic}
    env = {f"RESOURCES__T__{key}": value for key, value in settings.items()}
    silt: list[str | Path] = [WORK / "bin/silt", "-d", "d", "--quiet", "run"]
    peer: list[str | Path] = [sys.executable, ROOT / "bench/peer.py", "consumer", "lake/d/t", server, topic, str(records)]
    return [
        Contender("silt", silt, env=env),
        Contender("silt, `memory_limit` 128MiB", silt, env=env | {"DESTINATION__DELTA__MEMORY_LIMIT": "128MiB"}),
        Contender("confluent-kafka, Polars and delta-rs", peer),
        Contender("franz-go, discarding", [WORK / "bin/discard", server, topic, str(records)]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="how often each contender runs; the median counts")
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--compression", default="none", help="the producer's")
    args = parser.parse_args()
    subprocess.run(["go", "build", "-o", f"{WORK}/bin/", "./cmd/silt", "./bench/..."], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder, run_broker(Path(folder)) as broker:
        field = contenders(broker.address, fill(broker, args.records, args.compression), args.records)
        for run in range(args.runs):
            for contender in field:
                run_once(contender, WORK, WORK / "bin/launch", check=run == 0)
    silt, small, peer, _ = field
    if not silt.digest == small.digest == peer.digest:
        sys.exit(f"the tables differ: {silt.digest}, {small.digest} and {peer.digest}")
    print("| Reader | Seconds | As a multiple of silt's | Peak MiB |\n|---|---|---|---|")
    for contender in field:
        print(f"| {contender.name} | {contender.median:.3g} | {contender.median / silt.median:.2f} | {contender.peak >> 20} |")


if __name__ == "__main__":
    main()
