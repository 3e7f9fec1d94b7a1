"""A real Kafka broker on loopback, and Kafka Connect. Their jars are fetched into .cache on first use."""

import contextlib
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from servers import CACHE, HOST, ROOT, free_ports, install, serve

JARS = CACHE / "kafka"


def java(*arguments: str | Path) -> list[str | Path]:
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
    install(
        JARS / "kafka_2.13-4.4.0.jar",
        ["mvn", "-q", "-B", "-f", ROOT / "interop/kafka-jars.xml", goal, f"-DoutputDirectory={JARS}"],
    )
    return ["java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JARS}/*", *arguments]


def properties(path: Path, values: dict[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in values.items()))
    return path


class Broker:
    """One node, which is its own controller. It can be killed, and started again with its data."""

    def __init__(self, folder: Path) -> None:
        port, controller = free_ports(2)
        self.folder, self.address, self.running = folder, f"{HOST}:{port}", contextlib.ExitStack()
        self.settings = properties(
            folder / "server.properties",
            {
                "process.roles": "broker,controller",
                "node.id": 1,
                "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{controller}",
                "controller.listener.names": "CONTROLLER",
                "controller.quorum.voters": f"1@{HOST}:{controller}",
                "log.dirs": folder / "data",
                "broker.session.timeout.ms": 6000,
                "offsets.topic.num.partitions": 1,
                "offsets.topic.replication.factor": 1,
                "transaction.state.log.num.partitions": 1,
                "transaction.state.log.replication.factor": 1,
                "transaction.state.log.min.isr": 1,
            },
        )
        formatting = java("kafka.tools.StorageTool", "format", "-t", "c2lsdC1pbnRlcm9wLWthZg", "-c", self.settings)
        subprocess.run(formatting, check=True, capture_output=True)

    def client(self) -> dict[str, str | int]:
        return {"bootstrap.servers": self.address, "log_level": 0, "enable.metrics.push": "false"}

    def start(self) -> None:
        self.running.enter_context(serve(java("kafka.Kafka", self.settings), self.folder, self.topic))

    def kill(self) -> None:
        self.running.close()

    def topic(self, partitions: int = 1, name: str = "") -> str:
        name, admin = name or f"t{uuid.uuid4().hex}", AdminClient(self.client())
        admin.create_topics([NewTopic(name, partitions, 1)], request_timeout=3)[name].result()
        return name

    def producer(self, **settings: str) -> Producer:
        return Producer(
            self.client() | {"enable.idempotence": "true"} | {key.replace("_", "."): v for key, v in settings.items()}
        )


@contextlib.contextmanager
def run_broker(folder: Path) -> Iterator[Broker]:
    server = Broker(folder)
    with server.running:
        server.start()
        yield server


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    with run_broker(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@contextlib.contextmanager
def run_connector(broker: Broker, folder: Path, connector: dict[str, object]) -> Iterator[None]:
    (port,) = free_ports(1)
    worker = {
        "bootstrap.servers": broker.address,
        "listeners": f"http://{HOST}:{port}",
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": folder / "offsets",
        "plugin.discovery": "service_load",
    }
    files = properties(folder / "worker.properties", worker), properties(folder / "connector.properties", connector)
    with serve(java("org.apache.kafka.connect.cli.ConnectStandalone", *files), folder, lambda: None):
        yield
