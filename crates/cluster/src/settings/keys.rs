//! The names of the settings of Kafka's Java clients and of librdkafka.

use hopline_runtime::text::escape;

use super::Purpose;

pub const BOOTSTRAP: &str = "bootstrap.servers";
pub const SECURITY_PROTOCOL: &str = "security.protocol";
pub const PROVIDERS: &str = "config.providers";
pub const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
pub const JAAS: &str = "sasl.jaas.config";
pub const TOKEN_ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";

// Names for one thing: Java's file, Java's inline text, librdkafka's file, librdkafka's inline text.
pub const ROOTS: [&str; 4] =
    ["ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location", "ssl.ca.pem"];
pub const KEY: [&str; 4] = ["ssl.keystore.location", "ssl.keystore.key", "ssl.key.location", "ssl.key.pem"];
pub const CERTIFICATE: [&str; 4] =
    ["ssl.keystore.location", "ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.certificate.pem"];

pub const HTTPS_ROOTS: [&str; 2] = ["https.ca.location", "https.ca.pem"];
pub const MECHANISM: [&str; 2] = ["sasl.mechanism", "sasl.mechanisms"];
pub const CLIENT_ID: [&str; 2] = ["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"];
pub const CLIENT_SECRET: [&str; 2] =
    ["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"];

const SECURITY_PREFIXES: [&str; 4] = ["ssl.", "sasl.", "enable.ssl.", "enable.sasl."];

/// The settings that we honour and may print.
const PUBLIC: &str = "
    bootstrap.servers enable.ssl.certificate.verification https.ca.location sasl.mechanism sasl.mechanisms
    sasl.oauthbearer.client.credentials.client.id sasl.oauthbearer.client.id sasl.oauthbearer.header.urlencode
    sasl.oauthbearer.scope sasl.oauthbearer.token.endpoint.url sasl.username security.protocol ssl.ca.location
    ssl.certificate.location ssl.cipher.suites ssl.curves.list ssl.enabled.protocols
    ssl.endpoint.identification.algorithm ssl.key.location ssl.keystore.location ssl.protocol ssl.sigalgs.list
    ssl.truststore.location";

/// The settings that we honour and mask.
const MASKED: &str = "
    https.ca.pem sasl.jaas.config sasl.oauthbearer.client.credentials.client.secret sasl.oauthbearer.client.secret
    sasl.oauthbearer.extensions sasl.password ssl.ca.pem ssl.certificate.pem ssl.key.password ssl.key.pem
    ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.password ssl.truststore.certificates
    ssl.truststore.password";

/// Settings that choose an implementation, with the values that ask for nothing but what we do anyway.
const STOCK: [(&str, &str); 18] = [
    ("enable.sasl.oauthbearer.unsecure.jwt", "false"),
    ("sasl.client.callback.handler.class", "org.apache.kafka.common.security.authenticator.SaslClientCallbackHandler"),
    (
        "sasl.login.callback.handler.class",
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler \
         org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
    ),
    ("sasl.login.class", "org.apache.kafka.common.security.authenticator.DefaultLogin"),
    ("sasl.oauthbearer.grant.type", "client_credentials"),
    (
        "sasl.oauthbearer.jwt.retriever.class",
        "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever \
         org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever \
         org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
    ),
    (
        "sasl.oauthbearer.jwt.validator.class",
        "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator \
         org.apache.kafka.common.security.oauthbearer.ClientJwtValidator",
    ),
    ("sasl.oauthbearer.metadata.authentication.type", "none"),
    ("sasl.oauthbearer.method", "default oidc"),
    ("security.providers", ""),
    ("ssl.ca.certificate.stores", "Root"),
    ("ssl.engine.factory.class", "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"),
    ("ssl.keymanager.algorithm", "SunX509 NewSunX509 PKIX"),
    ("ssl.keystore.type", "JKS PKCS12 PEM"),
    ("ssl.provider", "SunJSSE"),
    ("ssl.providers", "default legacy"),
    ("ssl.trustmanager.algorithm", "SunX509 PKIX"),
    ("ssl.truststore.type", "JKS PKCS12 PEM"),
];

/// The beginnings of names that are about timing, about another mechanism, or for brokers.
const HARMLESS: &str = "
    sasl.enabled.mechanisms sasl.kerberos. sasl.login.connect. sasl.login.read. sasl.login.refresh. sasl.login.retry.
    sasl.mechanism.controller. sasl.mechanism.inter. sasl.oauthbearer.clock. sasl.oauthbearer.config
    sasl.oauthbearer.expected. sasl.oauthbearer.jwks. sasl.oauthbearer.scope.claim. sasl.oauthbearer.sub.claim.
    sasl.server. ssl.client.auth ssl.engine.id ssl.principal.mapping. ssl.secure.random.";

/// The beginnings of names that only one dialect has.
const ONLY_JAVA: &str = "sasl.jaas. sasl.login. ssl.truststore. ssl.keystore.type ssl.keystore.key config.providers";
const ONLY_LIBRDKAFKA: &str = "
    enable.ssl. https.ca. sasl.mechanisms sasl.oauthbearer.client.id sasl.oauthbearer.client.secret
    sasl.oauthbearer.method sasl.password sasl.username ssl.ca. ssl.certificate. ssl.key.location ssl.key.pem";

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

pub fn is_name(key: &str) -> bool {
    key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// A key, without the secret that it runs into when the `=` between them is missing.
pub fn printable(key: &str) -> String {
    match MASKED.split_whitespace().find(|known| key.len() > known.len() && key.starts_with(known)) {
        Some(known) => format!("{known}…"),
        None => escape(key).into(),
    }
}

/// Whether it only has an effect with TLS or a login.
pub fn is_security(key: &str) -> bool {
    SECURITY_PREFIXES.iter().any(|start| key.starts_with(start))
}

/// Whether it bears on our connection.
pub fn is_ours(key: &str) -> bool {
    is_security(key) || is_honoured(key) || key.starts_with(PROVIDERS)
}

pub fn is_known(key: &str) -> bool {
    is_ours(key) || all().any(|known| known == key)
}

pub fn is_honoured(key: &str) -> bool {
    lists(PUBLIC, key) || lists(MASKED, key)
}

pub fn is_harmless(key: &str) -> bool {
    begins(HARMLESS, key)
}

pub fn is_public(key: &str) -> bool {
    let is_provider_class = key.starts_with(PROVIDERS) && key.ends_with(".class");
    lists(PUBLIC, key) || lists(TUNING, key) || stock_values(key).is_some() || is_provider_class
}

pub fn stock_values(key: &str) -> Option<&'static str> {
    STOCK.iter().find(|(known, _)| *known == key).map(|(_, values)| *values)
}

/// Whether `value` is `known`, perhaps moved into another package as Spark and Flink do with Kafka's classes.
pub fn names_class(value: &str, known: &str) -> bool {
    value.eq_ignore_ascii_case(known) || (known.contains('.') && value.ends_with(&format!(".{known}")))
}

pub fn is_librdkafka(keys: impl Iterator<Item = String> + Clone) -> bool {
    keys.clone().any(|key| begins(ONLY_LIBRDKAFKA, &key)) && !is_java(keys)
}

pub fn is_java(mut keys: impl Iterator<Item = String>) -> bool {
    keys.any(|key| begins(ONLY_JAVA, &key))
}

/// Whether backslashes in the value are plain text. Inline PEM needs them to span lines in either dialect.
pub fn is_literal(key: &str, in_librdkafka_file: bool) -> bool {
    let is_shared = key.ends_with(".password") || key.ends_with(".location") || key.ends_with(".secret");
    !key.ends_with(".pem") && (begins(ONLY_LIBRDKAFKA, key) || (in_librdkafka_file && is_shared))
}

/// Every name for a purpose, then the usual one in Java and in librdkafka.
pub fn names(purpose: Purpose, is_oauth: bool) -> (&'static [&'static str], &'static str, &'static str) {
    let same = |names: &'static [&'static str]| (names, names[0], names[0]);
    match purpose {
        Purpose::Roots => (&ROOTS, ROOTS[0], ROOTS[2]),
        Purpose::Identity => (&CERTIFICATE, CERTIFICATE[0], CERTIFICATE[2]),
        Purpose::HostCheck => same(&[HOST_CHECK]),
        Purpose::Algorithms => same(&["ssl.cipher.suites", "ssl.enabled.protocols", "ssl.protocol"]),
        Purpose::Mechanism => same(&MECHANISM),
        Purpose::Credentials if is_oauth => (&[CLIENT_SECRET[0], CLIENT_SECRET[1], JAAS], JAAS, CLIENT_SECRET[0]),
        Purpose::Credentials => (&["sasl.password", JAAS], JAAS, "sasl.password"),
        Purpose::TokenEndpoint => same(&[TOKEN_ENDPOINT]),
    }
}

/// The known setting that `key` is most likely a misspelling of.
pub fn nearest(key: &str) -> Option<&'static str> {
    let slips_max = |known: &str| known.len().div_ceil(5);
    all()
        .filter(|known| known.len().abs_diff(key.len()) <= slips_max(known))
        .map(|known| (strsim::damerau_levenshtein(key, known), known))
        .min()
        .filter(|(distance, known)| *distance <= slips_max(known))
        .map(|(_, known)| known)
}

fn all() -> impl Iterator<Item = &'static str> {
    let refused = ["ssl.crl.location", "ssl.engine.location"];
    [PUBLIC, MASKED, TUNING].into_iter().flat_map(str::split_whitespace).chain(STOCK.map(|(key, _)| key)).chain(refused)
}

fn lists(names: &str, key: &str) -> bool {
    names.split_whitespace().any(|name| name == key)
}

fn begins(beginnings: &str, key: &str) -> bool {
    beginnings.split_whitespace().any(|start| key.starts_with(start))
}
