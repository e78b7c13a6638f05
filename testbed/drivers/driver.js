// kafkajs: a line of JSON in, a line out. See `Command` in command.rs. Settings have the names of the Java client's.

const { createInterface } = require("node:readline");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const clients = new Map();
const text = (bytes) => (bytes == null ? null : bytes.toString());

function cluster(settings) {
  return new Kafka({
    brokers: settings["bootstrap.servers"].split(","),
    retry: { initialRetryTime: 50, maxRetryTime: 1000, retries: 30 },
    connectionTimeout: 10000,
    logLevel: logLevel.WARN,
    logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
  });
}

async function connectProducer(client) {
  client.producer = cluster(client.settings).producer({
    idempotent: true,
    maxInFlightRequests: 1,
    transactionalId: client.settings["transactional.id"],
    transactionTimeout: Number(client.settings["transaction.timeout.ms"] ?? 60000),
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await client.producer.connect();
}

async function send(client, topic, records) {
  const answers = await (client.transaction ?? client.producer).send({
    topic,
    compression: client.settings["compression.type"] === "gzip" ? CompressionTypes.GZIP : CompressionTypes.None,
    messages: records.map((record) => ({ ...record, headers: Object.fromEntries(record.headers) })),
  });
  const next = Object.fromEntries(answers.map((answer) => [answer.partition, Number(answer.baseOffset)]));
  return records.map((record) => next[record.partition]++);
}

// When one broker's share of a send fails, kafkajs also sends the shares that are still in flight again, with new
// sequence numbers. A transaction's first send often fails so, while the one before it is still closing.
async function sendByPartition(client, topic, records) {
  const offsets = new Map();
  for (const partition of new Set(records.map((record) => record.partition))) {
    offsets.set(partition, await send(client, topic, records.filter((record) => record.partition === partition)));
  }
  return records.map((record) => offsets.get(record.partition).shift());
}

async function subscribe(client, topic) {
  const { settings } = client;
  const consumer = cluster(settings).consumer({
    groupId: settings["group.id"],
    readUncommitted: settings["isolation.level"] !== "read_committed",
    heartbeatInterval: Number(settings["heartbeat.interval.ms"]),
    maxWaitTimeInMs: Number(settings["fetch.max.wait.ms"]),
  });
  client.consumer = consumer;
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => (client.held = payload.memberAssignment[topic] ?? []));
  consumer.on(consumer.events.REBALANCING, () => (client.held = []));
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ partition, message: { offset, timestamp, key, value, headers } }) => {
      const pairs = Object.entries(headers).map(([name, bytes]) => [name, text(bytes)]);
      client.records.push([Number(offset), [Number(timestamp), text(key), text(value), pairs, partition]]);
    },
  });
}

async function run({ do: verb, id, settings, topic, records, consumer, offset }) {
  if (settings) clients.set(id, { settings, records: [], held: [] });
  const client = clients.get(id);
  const position = { partition: 0, offset: String(offset) };
  switch (verb) {
    case "producer":
      return connectProducer(client);
    case "begin":
      client.transaction = await client.producer.transaction();
      return;
    case "commit":
    case "abort":
      return client.transaction[verb]();
    case "send":
      return (client.transaction ? sendByPartition : send)(client, topic, records);
    case "send_offset": {
      const consumerGroupId = clients.get(consumer).settings["group.id"];
      return client.transaction.sendOffsets({ consumerGroupId, topics: [{ topic, partitions: [position] }] });
    }
    case "consumer":
      return;
    case "subscribe":
      return subscribe(client, topic);
    case "poll":
      return [client.records.splice(0), client.held];
    case "commit_offset":
      return client.consumer.commitOffsets([{ topic, ...position }]);
    case "close":
      return (client.producer ?? client.consumer)?.disconnect();
    default:
      throw new Error(`no such command: ${verb}`);
  }
}

// kafkajs has no name for error 90, PRODUCER_FENCED, but the old versions that it speaks get this one.
const name = (error) => (error.type === "INVALID_PRODUCER_EPOCH" ? "fenced" : String(error));

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = await run(JSON.parse(line)).then(
      (result) => ({ Ok: result ?? null }),
      (error) => ({ Err: name(error) }),
    );
    console.log(JSON.stringify(answer));
  }
  process.exit(0);
})();
