//! The reports as a job for Apache Flink: SQL that calls the functions of the jar under `flink/`.

mod apache;
mod arguments;
mod confluent;
mod graph;
mod sql;
mod survey;
#[cfg(test)]
mod tests;

use std::time::Duration;

use hopline_cluster::Settings;
use hopline_cluster::access::Operation::{Create, DescribeConfigs, Read, Write};
use hopline_cluster::access::{Name, Need, Resource, Right};
pub use survey::Survey;

use crate::options::Options;
use crate::record::Keys;
use crate::report::Report;
use crate::time::Window;

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error(
        "the routes are too long for one Flink job ({0} bytes of settings); split them over several jobs, each with its own --report-prefix"
    )]
    TooLong(usize),
    #[error("Confluent Cloud cannot give the job a secret to hash keys with; use keys = \"off\" or \"show\"")]
    NoSecret,
    #[error(
        "dead-letter topic {0} does not exist, and on Confluent Cloud a job reads only those that do; create it first"
    )]
    NoDeadLetters(String),
    #[error("cannot write the certificates: {0}")]
    Certificates(String),
}

pub struct Job<'a> {
    pub options: &'a Options,
    pub survey: &'a Survey,
    pub dialect: Dialect<'a>,
    pub timing: Timing,
    /// Goes before each report's name in the name of its topic.
    pub prefix: &'a str,
}

pub enum Dialect<'a> {
    /// The sinks write Avro if there is a `registry`, else JSON.
    Apache { jar: &'a str, kafka: &'a Settings, registry: Option<Registry<'a>> },
    /// Confluent Cloud, which knows the cluster itself, and writes Protobuf.
    Confluent { artifact: &'a str },
}

pub struct Registry<'a> {
    /// With no login in it.
    pub url: &'a str,
    pub has_login: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub window: Duration,
    /// None for the start of the topics.
    pub from_ms: Option<i64>,
    /// How long a finished trace is remembered.
    pub lateness: Duration,
    /// How long an unfinished trace is remembered past its deadline, and a window's rows stay open.
    pub retention: Duration,
    /// How long a quiet partition holds back time.
    pub idle: Duration,
    /// How far behind the clock a partition with old timestamps may hold time.
    pub lag_max: Option<Duration>,
}

impl Job<'_> {
    pub fn sql(&self) -> Result<String, JobError> {
        let (before, jar) = match &self.dialect {
            Dialect::Apache { jar, kafka, registry } => {
                (apache::tables(self, kafka, registry.as_ref())?, jar.to_string())
            }
            Dialect::Confluent { .. } if matches!(self.options.keys, Keys::Hashed(_)) => {
                return Err(JobError::NoSecret);
            }
            Dialect::Confluent { artifact } => (confluent::tables(self)?, format!("confluent-artifact://{artifact}")),
        };
        Ok([before, graph::statements(self, &jar)?].concat().join("\n\n") + "\n")
    }

    fn topic(&self, report: Report) -> String {
        format!("{}{report}", self.prefix)
    }
}

impl Timing {
    /// The start of the first window. A part of one is never reported, since it would replace the row of the whole.
    fn first_window_ms(&self) -> Option<i64> {
        Window::of(self.window)?.start(self.from_ms?)
    }

    /// Evidence is read from one deadline earlier.
    fn reads_from_ms(&self, options: &Options) -> Option<i64> {
        let since = self.first_window_ms()?.saturating_sub(crate::time::millis(options.longest_deadline()));
        Some(since).filter(|since| *since > 0)
    }
}

/// What `flink sql` and its job need. The job joins no group.
pub fn rights(options: &Options, report_prefix: &str) -> Vec<Need> {
    let ours = || Name::prefixed(report_prefix);
    let reading = crate::rights(options).into_iter().filter(|need| need.right.resource == Resource::Topic);
    let compaction = options.legs().flat_map(|leg| &leg.next).map(|topic| {
        Need::optional(
            Right::topic(DescribeConfigs, Name::literal(topic)),
            "whether compaction may have removed outputs",
        )
    });
    let writing = [
        Need::required(Right::topic(Write, ours()), "the report topics"),
        Need::required(Right::transactional_id(Write, ours()), "writes the rows of a checkpoint at once"),
        Need::required(Right::topic(Read, ours()), "finds its own open transactions after a restart"),
        Need::optional(Right::topic(Create, ours()), "for `flink init`"),
    ];
    Need::least(reading.chain(compaction).chain(writing))
}
