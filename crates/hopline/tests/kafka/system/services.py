"""The Python services of the whole-system test. They know nothing of hopline but to pass its headers on.

usage: services.py enrich BOOTSTRAP PREFIX | services.py notify BOOTSTRAP PREFIX FILE
"""

import os
import sys
import traceback

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

PATIENCE_S = 20


def poll(consumer: Consumer) -> list[Message]:
    messages = consumer.consume(500, 0.1)
    for error in filter(None, (message.error() for message in messages)):
        if error.code() == KafkaError._FATAL:
            raise KafkaException(error)
    return [message for message in messages if not message.error()]


def next_offsets(messages: list[Message]) -> list[TopicPartition]:
    ends = {(message.topic(), message.partition()): message.offset() + 1 for message in messages}
    return [TopicPartition(topic, partition, end) for (topic, partition), end in ends.items()]


def enrich(consumer: Consumer, client: dict[str, str], prefix: str) -> None:
    """Each input's output and offset are in one transaction."""
    # Without the strategy, librdkafka 2.16 hangs after a gateway's restart: see the client quirks in docs/gateway.md.
    producer = Producer({**client, "transactional.id": client["client.id"], "metadata.recovery.strategy": "none"})
    producer.init_transactions(PATIENCE_S)
    consumer.subscribe([prefix + "placed"])
    while True:
        if not (messages := poll(consumer)):
            continue
        producer.begin_transaction()
        for message in messages:
            topic = "placed-dlq" if message.value() == b"refuse" else "enriched"
            trace = [(name, value) for name, value in message.headers() or [] if name.startswith("x-isotope")]
            producer.produce(prefix + topic, message.value(), key=message.key(), headers=trace)
        producer.send_offsets_to_transaction(next_offsets(messages), consumer.consumer_group_metadata(), PATIENCE_S)
        producer.commit_transaction(PATIENCE_S)


def notify(consumer: Consumer, prefix: str, path: str) -> None:
    """Notes each order and where it was, before it commits. After a kill it may note the same record again."""
    consumer.subscribe([prefix + "shipped"])
    with open(path, "ab", buffering=0) as file:
        while True:
            if messages := poll(consumer):
                for message in messages:
                    file.write(b"%b %d@%d\n" % (message.key(), message.partition(), message.offset()))
                consumer.commit(offsets=next_offsets(messages), asynchronous=False)


def main(service: str, bootstrap: str, prefix: str, path: str = "") -> None:
    name = prefix + service
    client = {"bootstrap.servers": bootstrap, "client.id": name, "reconnect.backoff.max.ms": "1000"}
    group = {"group.id": name, "group.instance.id": name, "session.timeout.ms": "6000", "heartbeat.interval.ms": "500"}
    consumer = Consumer({**client, **group, "enable.auto.commit": "false", "auto.offset.reset": "earliest"})
    try:
        enrich(consumer, client, prefix) if service == "enrich" else notify(consumer, prefix, path)
    except KafkaException:
        # As a supervisor would.
        traceback.print_exc()
        os.execv(sys.executable, [sys.executable, *sys.argv])


main(*sys.argv[1:])
