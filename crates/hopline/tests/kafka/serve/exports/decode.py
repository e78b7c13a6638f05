"""Prints the rows that report topics hold, as Confluent's deserializers read them.

Arguments: the brokers, the registry, and then FORMAT=TOPIC for each topic.
"""

import base64
import json
import sys

from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

brokers, url, *wanted = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})


def protobuf(topic):
    """The class that protoc would make comes from the registry here."""
    schema = registry.get_latest_version(f"{topic}-value", fmt="serialized").schema
    file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema.schema_str))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    descriptor = pool.FindMessageTypeByName(f"hopline.report.{file.message_type[0].name}")
    deserialize = ProtobufDeserializer(message_factory.GetMessageClass(descriptor), {}, registry)

    def row(value, context):
        message = deserialize(value, context)
        names = [field.name for field in descriptor.fields]
        return {name: getattr(message, name) if message.HasField(name) else None for name in names}

    return row


formats = {topic: kind for kind, topic in (pair.split("=") for pair in wanted)}
readers = {topic: protobuf(topic) if kind == "protobuf" else AvroDeserializer(registry) for topic, kind in formats.items()}
consumer = Consumer(
    {"bootstrap.servers": brokers, "group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
)
consumer.assign([TopicPartition(topic, 0, 0) for topic in formats])
rows, unread = {}, set(formats)
while unread:
    record = consumer.poll(60)
    topic = record.topic()
    if record.error():
        assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
        unread.discard(topic)
    else:
        value = record.value()
        rows[topic, record.key()] = value and readers[topic](value, SerializationContext(topic, MessageField.VALUE))
for (topic, _), row in rows.items():
    if row:
        print(json.dumps({"topic": topic, "row": row}))
