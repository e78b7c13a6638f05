//! The settings and tables of a job on Apache Flink, with its Kafka connector for SQL.

use hopline_cluster::raw::CLIENT_ID;
use hopline_cluster::{JavaClient, Settings};

use super::{Job, JobError, Registry, sql};
use crate::record::Keys;
use crate::report::Report;
use crate::time::millis;

/// Where `flink-sql-connector-kafka` keeps Kafka's classes.
const SHADED: &str = "org.apache.flink.kafka.shaded.";
const REGISTRY_LOGIN: &str = "${HOPLINE_SCHEMA_REGISTRY_LOGIN}";

const RECORDS: &str = "\
CREATE TEMPORARY TABLE hopline_records (
  record_key BYTES,
  record_value BYTES,
  record_topic STRING METADATA FROM 'topic' VIRTUAL,
  record_partition INT METADATA FROM 'partition' VIRTUAL,
  record_offset BIGINT METADATA FROM 'offset' VIRTUAL,
  record_headers MAP<STRING, BYTES> METADATA FROM 'headers' VIRTUAL,
  record_time TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL";

/// September 2001. A timestamp before it is missing, or counts seconds.
const PLAUSIBLE_FROM_MS: i64 = 1_000_000_000_000;

const CLOCK: &str = "\
-- Moves time on while every partition is quiet, so that deadlines still pass.
CREATE TEMPORARY TABLE hopline_clock (
  tick TIMESTAMP_LTZ(3),
  WATERMARK FOR tick AS tick - INTERVAL '5' SECOND
) WITH ('connector' = 'datagen', 'rows-per-second' = '1', 'scan.parallelism' = '1');";

/// Has no rows, only the clock's watermark. It joins after `Read`, which can then run in the source's task, so that no
/// value or header is serialized.
pub const TICKS: &str = "  \
SELECT 'fact', '', CAST(0 AS BIGINT), CAST(NULL AS BYTES) FROM hopline_clock WHERE tick < TO_TIMESTAMP_LTZ(0, 3)";

pub fn tables(job: &Job<'_>, kafka: &Settings, registry: Option<&Registry<'_>>) -> Result<Vec<String>, JobError> {
    let client = JavaClient::new(kafka, SHADED).map_err(|error| JobError::Certificates(error.to_string()))?;
    let connection =
        Vec::from_iter(client.properties.iter().map(|(key, value)| (format!("properties.{key}"), value.clone())));
    let mut statements = vec![
        heading(job, &client, registry),
        "SET 'execution.checkpointing.interval' = '30s';".to_owned(),
        "SET 'execution.checkpointing.externalized-checkpoint-retention' = 'RETAIN_ON_CANCELLATION';".to_owned(),
        "SET 'pipeline.object-reuse' = 'true';".to_owned(),
        format!("{RECORDS},\n{}\n) {};", watermark(job), sql::options(&[source(job), connection.clone()].concat())),
        CLOCK.to_owned(),
    ];
    statements.extend(Report::ALL.map(|report| {
        let options = sql::options(&[sink(job, report), format(report, registry), connection.clone()].concat());
        format!("CREATE TEMPORARY TABLE {} {options};", sql::sink(&job.topic(report), report))
    }));
    Ok(statements)
}

/// A timestamp from the future must not make other records late, nor one that is no time at all hold them back.
fn watermark(job: &Job<'_>) -> String {
    let floor = job.timing.lag_max.map(|lag| {
        let floor = format!("CURRENT_TIMESTAMP - {} * INTERVAL '1' SECOND", lag.as_secs().min(i32::MAX as u64));
        format!("\n    WHEN record_time < {floor} THEN {floor}")
    });
    format!(
        "  WATERMARK FOR record_time AS CASE\n    \
         WHEN record_time > CURRENT_TIMESTAMP OR record_time < TO_TIMESTAMP_LTZ({PLAUSIBLE_FROM_MS}, 3) THEN CURRENT_TIMESTAMP{}\n    \
         ELSE record_time END - INTERVAL '5' SECOND",
        floor.unwrap_or_default()
    )
}

fn heading(job: &Job<'_>, client: &JavaClient, registry: Option<&Registry<'_>>) -> String {
    let mut lines = vec![
        "hopline's reports as one job, for Apache Flink 2.2. Run `hopline flink init`, then `sql-client.sh -f` on this file.".to_owned(),
    ];
    if let Some(ms) = job.timing.first_window_ms() {
        lines.push(format!("To print it again for a savepoint of this job, pass --from {ms}."));
    }
    if !client.variables.is_empty() {
        lines.push(format!("Set on every job manager and task manager: {}.", client.variables.join(", ")));
        lines.push("In a password or a client secret, put a backslash before each \" and \\.".to_owned());
    }
    if matches!(job.options.keys, Keys::Hashed(_)) {
        lines.push("Set HOPLINE_KEY_SECRET on every task manager.".to_owned());
    }
    if registry.is_some_and(|registry| registry.has_login) {
        lines.push(format!("Replace {REGISTRY_LOGIN} by the registry's USER:PASSWORD."));
    }
    String::from_iter(lines.iter().map(|line| format!("-- {line}\n"))) + "SET 'pipeline.name' = 'hopline';"
}

fn source(job: &Job<'_>) -> Vec<(String, String)> {
    let mut options = sql::pairs([
        ("connector", "kafka"),
        ("topic-pattern", &job.topic_pattern()),
        ("key.format", "raw"),
        ("key.fields", "record_key"),
        ("value.format", "raw"),
        ("value.fields-include", "EXCEPT_KEY"),
        ("scan.topic-partition-discovery.interval", "10s"),
        ("scan.watermark.idle-timeout", &format!("{}ms", millis(job.timing.idle))),
        ("properties.isolation.level", "read_committed"),
        ("properties.client.id.prefix", CLIENT_ID),
        // Partitions take turns, and one that waits long for its turn would seem idle.
        ("properties.max.partition.fetch.bytes", "262144"),
        ("properties.allow.auto.create.topics", "false"),
    ]);
    options.extend(match job.timing.reads_from_ms(job.options) {
        Some(ms) => {
            sql::pairs([("scan.startup.mode", "timestamp"), ("scan.startup.timestamp-millis", &ms.to_string())])
        }
        None => sql::pairs([("scan.startup.mode", "earliest-offset")]),
    });
    options
}

/// Without transactions, a row written after the last checkpoint might never be deleted after a restart.
fn sink(job: &Job<'_>, report: Report) -> Vec<(String, String)> {
    sql::pairs([
        ("connector", "upsert-kafka"),
        ("topic", &job.topic(report)),
        ("key.format", "raw"),
        ("value.fields-include", "EXCEPT_KEY"),
        ("sink.delivery-guarantee", "exactly-once"),
        // The suffix keeps one report's prefix from beginning another's.
        ("sink.transactional-id-prefix", &format!("{}-flink", job.topic(report))),
        ("sink.transaction-naming-strategy", "POOLING"),
        // The most that brokers allow by default.
        ("properties.transaction.timeout.ms", "900000"),
    ])
}

fn format(report: Report, registry: Option<&Registry<'_>>) -> Vec<(String, String)> {
    let Some(registry) = registry else { return sql::pairs([("value.format", "json")]) };
    let mut options = sql::pairs([
        ("value.format", "avro-confluent"),
        ("value.avro-confluent.url", registry.url),
        ("value.avro-confluent.schema", &report.avro_schema()),
    ]);
    if registry.has_login {
        options.extend(sql::pairs([
            ("value.avro-confluent.basic-auth.credentials-source", "USER_INFO"),
            ("value.avro-confluent.basic-auth.user-info", REGISTRY_LOGIN),
        ]));
    }
    options
}
