//! Kafka's rules for topics: their names, and where a key goes.

pub const TOPIC_NAME_MAX: usize = 249;

/// Whether a topic's name could hold `text`, as its prefix or as a whole.
pub fn fits_topic_name(text: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=TOPIC_NAME_MAX).contains(&text.len()) && text.bytes().all(is_legal)
}

pub fn is_topic_name(text: &str) -> bool {
    fits_topic_name(text) && !matches!(text, "." | "..")
}

/// The partition that Java's producer gives a key, of `partitions` that are at least one.
pub fn java_partition(key: &[u8], partitions: i32) -> i32 {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) as i32 & i32::MAX) % partitions
}
