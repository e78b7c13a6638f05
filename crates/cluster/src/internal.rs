//! The topics that are never traced.

/// Kafka's own topics, and hopline's report, alarm and checkpoint topics.
const INTERNAL_PREFIXES: [&str; 4] = ["__", "hopline_report_", "hopline-alarm-", "hopline-outbox-"];
pub const CHANGELOG_SUFFIX: &str = "-changelog";

pub fn has_internal_name(topic: &str) -> bool {
    topic.ends_with(CHANGELOG_SUFFIX) || INTERNAL_PREFIXES.iter().any(|prefix| topic.starts_with(prefix))
}
