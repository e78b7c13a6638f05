//! kafka-get-offsets: which partitions its flags choose, and the lines that it prints.

use std::ops::Range;

use hopline_cluster::Brokers;

use super::pattern::Pattern;

/// The names of the timestamps -1, -2 and so on.
const LANDMARKS: [&str; 6] =
    ["latest", "earliest", "max-timestamp", "earliest-local", "latest-tiered", "earliest-pending-upload"];

/// The values of the flags of these names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flags<'a> {
    pub topic: Option<&'a str>,
    pub partitions: Option<&'a str>,
    pub topic_partitions: Option<&'a str>,
    pub time: Option<&'a str>,
    pub exclude_internal_topics: bool,
}

#[derive(Debug)]
pub struct Query {
    rules: Vec<(Pattern, Partitions)>,
    timestamp: i64,
    exclude_internal_topics: bool,
}

#[derive(Debug)]
enum Partitions {
    Listed(Vec<i32>),
    Between(Range<i32>),
}

#[derive(Debug, Default)]
pub struct Offsets {
    /// For stdout.
    pub lines: String,
    /// For stderr: a line for each partition that failed.
    pub skipped: Vec<String>,
}

impl Query {
    pub fn new(flags: Flags) -> Result<Self, String> {
        if flags.topic_partitions.is_some() && (flags.topic.is_some() || flags.partitions.is_some()) {
            return Err("--topic-partitions cannot be used with --topic or --partitions".to_owned());
        }
        let timestamp = timestamp(flags.time.unwrap_or("latest"))?;
        let rules = match flags.topic_partitions {
            Some(list) => split(list).into_iter().map(rule).collect::<Result<_, _>>()?,
            None => vec![(Pattern::new(flags.topic.unwrap_or(".*"))?, listed(flags.partitions.unwrap_or(""))?)],
        };
        Ok(Self { rules, timestamp, exclude_internal_topics: flags.exclude_internal_topics })
    }

    fn wants(&self, topic: &str, partition: i32) -> Result<bool, String> {
        for (pattern, partitions) in &self.rules {
            let is_among = match partitions {
                Partitions::Listed(listed) => listed.is_empty() || listed.contains(&partition),
                Partitions::Between(range) => range.contains(&partition),
            };
            if is_among && pattern.matches(topic)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn run(&self, brokers: &Brokers) -> Result<Offsets, String> {
        let mut chosen = Vec::new();
        for p in brokers.placements(None).await.map_err(|fault| format!("cannot get the list of topics: {fault}"))? {
            if !(p.internal && self.exclude_internal_topics) && self.wants(&p.topic, p.partition)? {
                chosen.push(p);
            }
        }
        if chosen.is_empty() {
            return Err("Could not match any topic-partitions with the specified filters".to_owned());
        }
        // By the text, as Kafka sorts them: partition 10 comes before 2.
        chosen.sort_by_cached_key(|p| format!("{}-{}", p.topic, p.partition));
        let mut offsets = Offsets::default();
        for (p, answer) in chosen.iter().zip(brokers.offsets_at(&chosen, self.timestamp).await) {
            let (topic, partition) = (&p.topic, p.partition);
            match answer {
                Ok(Some(offset)) => offsets.lines.push_str(&format!("{topic}:{partition}:{offset}\n")),
                Ok(None) => {}
                Err(fault) => offsets.skipped.push(format!(
                    "Skip getting offsets for topic-partition {topic}-{partition} due to error: {fault}"
                )),
            }
        }
        Ok(offsets)
    }
}

fn timestamp(time: &str) -> Result<i64, String> {
    let landmarks = || (1..).map(|n: i64| -n).zip(LANDMARKS);
    landmarks().find(|(_, name)| *name == time).map(|(code, _)| code).or_else(|| time.parse().ok()).ok_or_else(|| {
        let forms: Vec<_> = landmarks().map(|(code, name)| format!("{code} or {name}")).collect();
        let forms = forms.join(" / ");
        format!("Malformed time argument {time}. Please use {forms}, or a specified long format timestamp")
    })
}

/// As Java splits: empty parts at the end are dropped, but an empty text is one part.
fn split(list: &str) -> Vec<&str> {
    match list.trim_end_matches(',') {
        "" if !list.is_empty() => Vec::new(),
        list => list.split(',').collect(),
    }
}

fn listed(list: &str) -> Result<Partitions, String> {
    let ids = if list.is_empty() { Ok(Vec::new()) } else { split(list).into_iter().map(str::parse).collect() };
    ids.map(Partitions::Listed).map_err(|_| {
        format!("--partitions expects a comma separated list of numeric partition ids, but received: {list}")
    })
}

fn rule(text: &str) -> Result<(Pattern, Partitions), String> {
    let (topic, partitions) = text.split_once(':').unwrap_or((text, ""));
    let bounds = partitions.split_once('-');
    let (low, high) = bounds.unwrap_or((partitions, ""));
    if !low.chars().chain(high.chars()).all(|c| c.is_ascii_digit()) {
        return Err(format!("Invalid rule specification: {text}"));
    }
    let pattern = Pattern::new(if topic.is_empty() { ".*" } else { topic })?;
    let number = |digits: &str, default| match digits {
        "" => Ok(default),
        _ => digits.parse().map_err(|_| format!("For input string: \"{digits}\"")),
    };
    let partitions = match bounds {
        None if !low.is_empty() => Partitions::Listed(vec![number(low, 0)?]),
        _ => Partitions::Between(number(low, 0)?..number(high, i32::MAX)?),
    };
    Ok((pattern, partitions))
}
