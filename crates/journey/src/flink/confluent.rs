//! The tables of a job on Confluent Cloud, where each topic is a table already.

use super::{Job, JobError, sql};
use crate::report::Report;

const HEADING: &str = "\
-- hopline's reports as one job, for Confluent Cloud. Upload hopline-flink.jar as an artifact, and run each statement in
-- turn in the catalog and database of your cluster.
";

const METADATA: &str = "\
ADD (
  hopline_partition INT METADATA FROM 'partition' VIRTUAL,
  hopline_offset BIGINT METADATA FROM 'offset' VIRTUAL,
  hopline_key BYTES METADATA FROM 'raw-key' VIRTUAL,
  hopline_value BYTES METADATA FROM 'raw-value' VIRTUAL,
  hopline_headers MAP<STRING, BYTES> METADATA FROM 'headers' VIRTUAL
)";

pub fn tables(job: &Job<'_>) -> Result<Vec<String>, JobError> {
    let topics = &job.survey.selection.read;
    let mut dead_letters = job.options.routes.iter().flat_map(|route| route.dead_letters());
    if let Some(absent) = dead_letters.find(|name| topics.iter().all(|topic| topic != name)) {
        return Err(JobError::NoDeadLetters(absent.to_owned()));
    }
    let start = job.timing.reads_from_ms(job.options).map_or_else(
        || "'scan.startup.mode' = 'earliest-offset'".to_owned(),
        |ms| format!("'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '{ms}'"),
    );
    let select = |topic: &String| {
        format!(
            "  SELECT CAST({} AS STRING) AS record_topic, hopline_partition AS record_partition, hopline_offset AS record_offset,\n    \
             `$rowtime` AS record_time, hopline_key AS record_key, hopline_value AS record_value, hopline_headers AS record_headers\n  \
             FROM {} /*+ OPTIONS({start}, 'kafka.consumer.isolation-level' = 'read-committed') */",
            sql::string(topic),
            sql::name(topic),
        )
    };
    let options = sql::options(&sql::pairs([
        ("changelog.mode", "upsert"),
        ("kafka.cleanup-policy", "compact"),
        ("key.format", "raw"),
        ("value.format", "proto-registry"),
    ]));
    let mut statements =
        vec![format!("{HEADING}SET 'sql.tables.scan.idle-timeout' = '{} ms';", job.timing.idle.as_millis())];
    statements.extend(topics.iter().map(|topic| format!("ALTER TABLE {} {METADATA};", sql::name(topic))));
    statements.push(format!(
        "CREATE VIEW hopline_records AS\n{};",
        Vec::from_iter(topics.iter().map(select)).join("\n  UNION ALL\n")
    ));
    statements.extend(
        Report::ALL
            .map(|report| format!("CREATE TABLE IF NOT EXISTS {} {options};", sql::sink(&job.topic(report), report))),
    );
    Ok(statements)
}
