"""kafka-python: a line of JSON in, a line out. See `Command` in command.rs."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors

NAMES = {
    errors.ProducerFencedError: "fenced",
    errors.InvalidProducerEpochError: "fenced",
    errors.TopicAlreadyExistsError: "exists",
}
clients = {}
# The poll that each member has under way, or whose result nobody has asked for yet.
polls = {}
pool = ThreadPoolExecutor(32)


def options(settings):
    def typed(value):
        return int(value) if value.isdigit() else {"true": True, "false": False, "none": None}.get(value, value)

    return {name.replace(".", "_"): typed(value) for name, value in settings.items()}


def raw(text):
    return None if text is None else text.encode()


def text(raw):
    return None if raw is None else raw.decode()


def poll(consumer):
    return [
        [r.offset, [r.timestamp, text(r.key), text(r.value), [[name, text(value)] for name, value in r.headers], r.partition]]
        for records in consumer.poll(timeout_ms=100).values()
        for r in records
    ]


def subscribe(consumer, topic):
    # With short polls it may join before it knows the topic, on any broker, and then holds nothing for good.
    consumer.partitions_for_topic(topic)
    # It also drops a join that ends between two polls. So a poll waits for its join, on a thread of its own.
    join = consumer._coordinator.ensure_active_group
    consumer._coordinator.ensure_active_group = lambda timeout_ms=None: join()
    consumer.subscribe([topic])


def poll_member(id):
    consumer = clients[id]
    if id not in polls:
        polls[id] = pool.submit(lambda: [poll(consumer), [held.partition for held in consumer.assignment()]])
    return polls.pop(id).result() if wait([polls[id]], timeout=0.5).done else [[], []]


def run(do, id=None, topic="", offset=0, **given):
    client = clients.get(id)
    if id in polls and do != "poll":
        wait([polls[id]])
    first = TopicPartition(topic, 0)
    offsets = {first: OffsetAndMetadata(offset, "", -1)}
    if do == "create_topic":
        admin = KafkaAdminClient(bootstrap_servers=sys.argv[1])
        try:
            admin.create_topics({topic: {"num_partitions": given["partitions"], "replication_factor": 1}})
        finally:
            admin.close()
    elif do == "producer":
        clients[id] = KafkaProducer(**options(given["settings"]))
        if "transactional.id" in given["settings"]:
            clients[id].init_transactions()
    elif do == "begin":
        client.begin_transaction()
    elif do == "commit":
        client.commit_transaction()
    elif do == "abort":
        client.abort_transaction()
    elif do == "send":
        pending = [
            client.send(
                topic, raw(r["value"]), raw(r["key"]), [(n, raw(v)) for n, v in r["headers"]], r["partition"], r["timestamp"]
            )
            for r in given["records"]
        ]
        return [sent.get(timeout=60).offset for sent in pending]
    elif do == "send_offset":
        client.send_offsets_to_transaction(offsets, clients[given["consumer"]].group_metadata())
    elif do == "consumer":
        clients[id] = KafkaConsumer(**options(given["settings"]))
    elif do == "read":
        client.assign([first])
        client.seek(first, 0)
        end = client.end_offsets([first])[first]
        records = poll(client)
        while client.position(first) < end:
            records += poll(client)
        return [records, end]
    elif do == "subscribe":
        subscribe(client, topic)
    elif do == "poll":
        return poll_member(id)
    elif do == "commit_offset":
        client.commit(offsets)
    elif do == "committed":
        return client.committed(first)
    elif do == "offset_at":
        found = client.offsets_for_times({first: given["timestamp"]})[first]
        return found and found.offset
    elif do == "close":
        client.close()
    else:
        raise ValueError(f"no such command: {do}")


for line in sys.stdin:
    try:
        answer = {"Ok": run(**json.loads(line))}
    except Exception as error:
        answer = {"Err": NAMES.get(type(error), repr(error))}
    print(json.dumps(answer), flush=True)
os._exit(0)
