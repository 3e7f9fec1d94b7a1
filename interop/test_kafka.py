"""A real broker, fed by Confluent's client and by Debezium. SILT_KAFKA_KILLS sets how often silt is killed."""

import contextlib
import itertools
import json
import os
import random
import signal
import threading
import time

import sqlalchemy
from brokers import broker, run_connector  # noqa: F401
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AdminClient
from databases import postgres, postgres_server  # noqa: F401
from readers import READERS, by_delta_rs, pick


def configure(silt, broker, topics, more=""):
    silt.configure(f"""
        [connections.broker]
        bootstrap_servers = "{broker.address}"
        [resources.events]
        source = "kafka"
        connection = "broker"
        topics = "{topics}"
        max_latency = "100ms"
        {more}
    """)


def wait_for(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, what()
        time.sleep(0.2)


def rows_of(silt):
    return (
        by_delta_rs(silt.path("events")) if os.path.exists(silt.path("events") + "/_delta_log/00000000000000000000.json") else []
    )


@contextlib.contextmanager
def following(silt):
    process = silt.start("run", "--follow")
    try:
        yield process
        process.send_signal(signal.SIGTERM)
        _, err = process.communicate(timeout=60)
        assert process.returncode == 0, err
    finally:
        process.kill()


def test_kills_and_aborted_transactions_leave_each_record_once(silt, broker):
    topic, committed, done = broker.topic(3), [], threading.Event()
    configure(silt, broker, topic, 'group_id = "lag"')
    producer = broker.producer(transactional_id=topic, compression_type="zstd")
    producer.init_transactions(60)

    def produce():
        for first in itertools.count(0, 50):
            producer.begin_transaction()
            for n in range(first, first + 50):
                producer.produce(topic, json.dumps({"id": n, "items": [n, n]}), str(n))
            producer.flush()
            if first % 150 == 0:
                producer.abort_transaction()
                if done.is_set():
                    return
            else:
                producer.commit_transaction()
                committed.extend(range(first, first + 50))
            time.sleep(0.02)

    thread, chance = threading.Thread(target=produce), random.Random(1)
    thread.start()
    try:
        for _ in range(int(os.environ.get("SILT_KAFKA_KILLS", "5"))):
            process = silt.start("run", "--follow")
            time.sleep(chance.uniform(0.2, 1.2))
            assert process.poll() is None, process.communicate()
            process.kill()
            process.communicate()
    finally:
        done.set()
        thread.join()
    assert rows_of(silt), "no killed run got as far as a commit"
    silt("run")
    for read in READERS:
        assert sorted(row["id"] for row in read(silt.path("events"))) == committed
        assert len(read(silt.path("events__items"))) == 2 * len(committed)
    admin = AdminClient(broker.client())
    reported = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions("lag")])["lag"].result().topic_partitions
    for partition in range(3):
        last = max(row["_kafka__offset"] for row in rows_of(silt) if row["_kafka__partition"] == partition)
        assert next(at.offset for at in reported if at.partition == partition) > last


def test_a_restart_of_the_broker_is_waited_out(silt, broker):
    topic = broker.topic(2)
    configure(silt, broker, topic)
    with following(silt):
        for first in (0, 100):
            if first:
                broker.kill()
                broker.start()
            producer = broker.producer()
            for n in range(first, first + 100):
                producer.produce(topic, json.dumps({"id": n}), str(n))
            assert producer.flush(60) == 0
            wait_for(lambda first=first: len(rows_of(silt)) >= first + 100, lambda: "the rows did not come")
    assert sorted(row["id"] for row in rows_of(silt)) == list(range(200))


def test_init_check_and_lost_records(silt, broker):
    topic, producer, admin = broker.topic(), broker.producer(), AdminClient(broker.client())

    def produce(*ids):
        for n in ids:
            producer.produce(topic, json.dumps({"id": n}))
        assert producer.flush(60) == 0

    silt("init", "kafka", "--url", f"{broker.address}/{topic}")
    produce(1)
    assert f"the topic {topic} can be read" in silt("check").stdout
    silt("run")
    produce(2, 3)
    (deleted,) = admin.delete_records([TopicPartition(topic, 0, 2)]).values()
    deleted.result()
    assert "offsets 1 to 1 were removed" in silt("run", "--follow", code=3).stderr
    silt("run", env={"RESOURCES__EVENTS__ON_DATA_LOSS": "continue"})
    assert pick(silt.rows("events"), "id") == [(1,), (3,)]

    admin.delete_topics([topic])[topic].result()
    broker.topic(name=topic)
    producer = broker.producer()
    produce(4, 5, 6, 7)
    assert "made again" in silt("run", code=3).stderr
    silt("run", "--refresh")
    assert pick(silt.rows("events"), "id") == [(4,), (5,), (6,), (7,)]


def test_debezium_feeds_a_replica_that_equals_the_database(silt, broker, postgres, tmp_path_factory):
    columns = "id price free day at zoned raw tags big blob n".split()
    insert = """
        INSERT INTO orders SELECT n, n * -1.25, n / 8.0, date '1969-12-20' + n,
            timestamp '2024-01-01 01:02:03.456789' + n * interval '1 h',
            timestamptz '2024-06-01 12:00:00.5+02', '\\x00ff', array['a', n::text], repeat(md5(n::text), 200),
            convert_to(repeat(md5(n::text), 200), 'UTF8'), 0 FROM generate_series({}, {}) n"""
    postgres(
        """CREATE TABLE orders (id int PRIMARY KEY, price numeric(10, 2), free numeric, day date, at timestamp, zoned timestamptz,
            raw bytea, tags text[], big text, blob bytea, n smallint NOT NULL)""",
        "ALTER TABLE orders ALTER big SET STORAGE EXTERNAL, ALTER blob SET STORAGE EXTERNAL",
        insert.format(1, 20),
    )
    configure(silt, broker, broker.topic(3, "shop.public.orders"), 'envelope = "debezium"')
    url, folder = sqlalchemy.make_url(postgres.url), tmp_path_factory.mktemp("connect")
    connector = {
        "name": "shop",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "topic.prefix": "shop",
        "skipped.operations": "none",
        "database.hostname": url.host,
        "database.port": url.port,
        "database.user": url.username,
        "database.password": url.password,
        "database.dbname": url.database,
    }

    def level():
        spelled = {
            "at": "at AT TIME ZONE 'UTC'",
            "tags": "array_to_json(tags)::text",
        }
        rows = postgres(f"SELECT {', '.join(spelled.get(name, name) for name in columns)} FROM orders ORDER BY id")
        want = [tuple(bytes(v) if isinstance(v, memoryview) else v for v in row) for row in rows]

        def got():
            return sorted(pick(rows_of(silt), *columns))

        def short(rows):
            return [[str(value)[:30] for value in row] for row in rows[:3]]

        wait_for(lambda: got() == want, lambda: f"{short(got())}\n{short(want)}\n{(folder / 'server.log').read_text()[-3000:]}")

    with run_connector(broker, folder, connector), following(silt):
        level()
        postgres(
            "UPDATE orders SET n = n + 1",
            "DELETE FROM orders WHERE id % 5 = 0",
            "UPDATE orders SET id = id + 100 WHERE id % 2 = 0",
        )
        level()
        postgres(
            insert.format(30, 40), "TRUNCATE orders", insert.format(35, 50), "UPDATE orders SET id = -id, n = 7 WHERE id < 45"
        )
        level()
        columns.append("note")
        postgres("ALTER TABLE orders ADD note text", "UPDATE orders SET note = 'x' WHERE id > 47")
        level()
    assert len(rows_of(silt)) == 16
