//! The names of the settings of Kafka's Java clients and of librdkafka.

pub const BOOTSTRAP: &str = "bootstrap.servers";
pub const SECURITY_PROTOCOL: &str = "security.protocol";

const SECURITY_PREFIXES: [&str; 4] = ["ssl.", "sasl.", "enable.ssl.", "enable.sasl."];

/// The security settings that are worth suggesting; any name with their prefixes is recognised.
const SECURITY: &str = "
    sasl.jaas.config sasl.mechanism sasl.mechanisms sasl.password sasl.username ssl.ca.location
    ssl.certificate.location ssl.key.location ssl.key.password ssl.keystore.location
    ssl.keystore.password ssl.truststore.location ssl.truststore.password";

/// Settings that tune a producer or consumer, and mean nothing to a reader of batches.
const TUNING: &str = "
    acks allow.auto.create.topics api.version.fallback.ms api.version.request
    api.version.request.timeout.ms auto.commit.enable auto.commit.interval.ms auto.offset.reset
    batch.num.messages batch.size broker.address.family broker.address.ttl broker.version.fallback
    buffer.memory check.crcs client.dns.lookup client.id client.rack client.software.name
    client.software.version compression.codec compression.level compression.type config.providers
    connections.max.idle.ms coordinator.query.interval.ms debug default.api.timeout.ms
    delivery.timeout.ms enable.auto.commit enable.auto.offset.store enable.idempotence
    enable.metrics.push enable.partition.eof exclude.internal.topics fetch.error.backoff.ms
    fetch.max.bytes fetch.max.wait.ms fetch.message.max.bytes fetch.min.bytes
    fetch.queue.backoff.ms fetch.wait.max.ms group.id group.instance.id group.protocol
    group.remote.assignor heartbeat.interval.ms interceptor.classes isolation.level
    key.deserializer key.serializer linger.ms log.connection.close log_level max.block.ms
    max.in.flight max.in.flight.requests.per.connection max.partition.fetch.bytes
    max.poll.interval.ms max.poll.records max.request.size message.max.bytes
    message.send.max.retries message.timeout.ms metadata.max.age.ms metadata.max.idle.ms
    metadata.recovery.rebootstrap.trigger.ms metadata.recovery.strategy metric.reporters
    metrics.num.samples metrics.recording.level metrics.sample.window.ms
    partition.assignment.strategy partitioner partitioner.class queue.buffering.max.kbytes
    queue.buffering.max.messages queue.buffering.max.ms queued.max.messages.kbytes
    queued.min.messages receive.buffer.bytes receive.message.max.bytes reconnect.backoff.max.ms
    reconnect.backoff.ms request.required.acks request.timeout.ms retries retry.backoff.max.ms
    retry.backoff.ms send.buffer.bytes session.timeout.ms socket.connection.setup.timeout.max.ms
    socket.connection.setup.timeout.ms socket.keepalive.enable socket.max.fails
    socket.nagle.disable socket.receive.buffer.bytes socket.send.buffer.bytes socket.timeout.ms
    statistics.interval.ms topic.metadata.propagation.max.ms topic.metadata.refresh.interval.ms
    topic.metadata.refresh.sparse transaction.timeout.ms transactional.id value.deserializer
    value.serializer";

/// One spelling for each setting.
pub fn canonical(key: &str) -> String {
    match key.trim().to_ascii_lowercase() {
        key if key == "metadata.broker.list" => BOOTSTRAP.to_owned(),
        key => key,
    }
}

/// Whether it only has an effect with TLS or a login.
pub fn is_security(key: &str) -> bool {
    SECURITY_PREFIXES.iter().any(|start| key.starts_with(start))
}

pub fn is_known(key: &str) -> bool {
    is_security(key) || all().any(|known| known == key)
}

/// The known setting that `key` is most likely a misspelling of.
pub fn nearest(key: &str) -> Option<&'static str> {
    all()
        .map(|known| (strsim::damerau_levenshtein(key, known), known))
        .min()
        .filter(|(distance, known)| *distance <= known.len().div_ceil(5))
        .map(|(_, known)| known)
}

fn all() -> impl Iterator<Item = &'static str> {
    [BOOTSTRAP, SECURITY_PROTOCOL, SECURITY, TUNING].into_iter().flat_map(str::split_whitespace)
}
