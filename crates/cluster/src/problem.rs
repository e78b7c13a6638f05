use std::collections::BTreeMap;
use std::fmt;

/// Something that could not be read. It never stops the rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// `None` when it concerns no one topic, as with groups.
    pub topic: Option<String>,
    /// `None` when it may concern any partition of the topic.
    pub partition: Option<i32>,
    pub message: String,
}

impl Problem {
    pub(crate) fn general(message: impl Into<String>) -> Self {
        Self { topic: None, partition: None, message: message.into() }
    }

    pub(crate) fn on_topic(topic: &str, message: impl Into<String>) -> Self {
        Self { topic: Some(topic.to_owned()), ..Self::general(message) }
    }

    pub(crate) fn on_partition(topic: &str, partition: i32, message: impl Into<String>) -> Self {
        Self { partition: Some(partition), ..Self::on_topic(topic, message) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(topic) = &self.topic {
            write!(f, "topic {}", topic.escape_debug())?;
            if let Some(partition) = self.partition {
                write!(f, " partition {partition}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(&self.message)
    }
}

/// How many problems are listed one by one. Beyond it there is one for each topic.
const LISTED_MAX: usize = 100;

/// Collects problems in bounded memory, without letting an affected topic go unnamed.
#[derive(Debug, Default)]
pub(crate) struct Problems {
    listed: Vec<Problem>,
    /// By topic: the first problem that was not listed, and how many followed it.
    overflow: BTreeMap<Option<String>, (Problem, u64)>,
}

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        if self.listed.contains(&problem) {
            return;
        }
        if self.listed.len() < LISTED_MAX {
            self.listed.push(problem);
        } else {
            self.overflow.entry(problem.topic.clone()).and_modify(|(_, more)| *more += 1).or_insert((problem, 0));
        }
    }

    pub fn finish(mut self) -> Vec<Problem> {
        self.listed.sort();
        let summaries = self.overflow.into_values().map(|(first, more)| {
            if more == 0 {
                return first;
            }
            let place = first.partition.map(|index| format!("partition {index}: "));
            let place = place.unwrap_or_default();
            Problem {
                message: format!("{place}{} (and {more} more not listed)", first.message),
                partition: None,
                topic: first.topic,
            }
        });
        self.listed.extend(summaries);
        self.listed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overflow_is_counted_and_names_every_topic() {
        let mut problems = Problems::default();
        for partition in 0..150 {
            problems.push(Problem::on_partition("big", partition, "no leader"));
        }
        problems.push(Problem::on_partition("big", 0, "no leader"));
        problems.push(Problem::on_partition("small", 7, "no leader"));

        let lines: Vec<_> = problems.finish().iter().map(Problem::to_string).collect();
        assert_eq!(lines[0], "topic big partition 0: no leader");
        assert_eq!(
            lines[LISTED_MAX..],
            ["topic big: partition 100: no leader (and 49 more not listed)", "topic small partition 7: no leader"]
        );
    }
}
