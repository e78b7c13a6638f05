//! Which topics are read, and what a topic's name says about it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use hopline_cluster::access::{Name, Sight};
use hopline_cluster::{CHANGELOG_SUFFIX, Topic, has_internal_name};
use hopline_wire::fits_topic_name;
use regex::Regex;
use regex_syntax::hir::literal::Extractor;

use crate::error::Error;
use crate::options::Options;
use hopline_runtime::text::closest;

/// A pattern that begins in more ways than this is covered by shorter prefixes.
const PREFIXES_MAX: usize = 32;

/// A regular expression that must match a whole name.
#[derive(Clone, Debug)]
pub struct Pattern {
    typed: String,
    whole: Regex,
}

impl FromStr for Pattern {
    type Err = regex::Error;

    fn from_str(typed: &str) -> Result<Pattern, regex::Error> {
        // Checked alone first, so that an error points into what the user typed.
        Regex::new(typed)?;
        Ok(Pattern { typed: typed.to_owned(), whole: Regex::new(&format!("^(?:{typed})$"))? })
    }
}

impl Pattern {
    /// Names and prefixes that cover all that it matches.
    fn names(&self) -> Vec<Name> {
        let mut extractor = Extractor::new();
        extractor.limit_class(2).limit_total(PREFIXES_MAX);
        let starts = regex_syntax::parse(&self.typed).map(|pattern| extractor.extract(&pattern));
        let Some(starts) = starts.as_ref().ok().and_then(|starts| starts.literals()) else { return vec![Name::Any] };
        let names = starts.iter().filter_map(|start| match str::from_utf8(start.as_bytes()).ok()? {
            "" if !start.is_exact() => Some(Name::Any),
            text if !fits_topic_name(text) => None,
            text if start.is_exact() => Some(Name::literal(text)),
            text => Some(Name::prefixed(text)),
        });
        names.collect()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Sorted.
    pub read: Vec<String>,
    /// How many other topics might have held a record.
    pub unread: usize,
    pub changelogs: Vec<String>,
    /// Those read that are named as retry or dead-letter topics.
    pub detours: Vec<String>,
    /// Topics of the routes that do not exist, or may not be seen.
    pub missing: Vec<String>,
    pub notes: Vec<String>,
    /// Mistakes that a lenient selection went on in spite of.
    pub problems: Vec<String>,
}

impl Selection {
    /// A misspelt topic would make every record before it look lost, so it stops the run.
    pub fn new(options: &Options, topics: &[Topic], sight: &Sight) -> Result<Selection, Error> {
        let (selection, mistakes) = Selection::with_mistakes(options, topics, sight)?;
        mistakes.into_iter().next().map_or(Ok(selection), Err)
    }

    /// For following a cluster, where a topic that is not there may be yet to come.
    pub fn lenient(options: &Options, topics: &[Topic], sight: &Sight) -> Result<Selection, Error> {
        let (selection, mistakes) = Selection::with_mistakes(options, topics, sight)?;
        Ok(Selection { problems: mistakes.iter().map(Error::to_string).collect(), ..selection })
    }

    fn with_mistakes(options: &Options, topics: &[Topic], sight: &Sight) -> Result<(Selection, Vec<Error>), Error> {
        let named: BTreeSet<&str> = options.named_topics().collect();
        let mut selection = Selection::default();
        for topic in topics {
            if topic.name.ends_with(CHANGELOG_SUFFIX) {
                selection.changelogs.push(topic.name.clone());
            }
            if is_internal(topic) {
                if named.contains(topic.name.as_str()) {
                    return Err(Error::InternalTopic(topic.name.clone()));
                }
            } else if is_wanted(options, &topic.name) {
                selection.read.push(topic.name.clone());
            } else {
                selection.unread += 1;
            }
        }
        selection.read.sort();
        selection.detours =
            selection.read.iter().filter(|topic| is_retry(topic) || is_dead_letter(topic)).cloned().collect();
        let mistakes = selection.check(options, topics, sight, &named);
        Ok((selection, mistakes))
    }

    fn check(&mut self, options: &Options, topics: &[Topic], sight: &Sight, named: &BTreeSet<&str>) -> Vec<Error> {
        let mut mistakes = Vec::new();
        let existing = || topics.iter().filter(|topic| !is_internal(topic)).map(|topic| topic.name.as_str());
        let unknown = |topic: &str, like: Option<&str>| Error::UnknownTopic {
            topic: topic.to_owned(),
            suggestion: like.map(str::to_owned),
        };
        let configured = options.correlate_by_topic.keys().map(String::as_str);
        for topic in options.routes.iter().flat_map(|route| route.topics()).chain(configured).collect::<BTreeSet<_>>() {
            if !existing().any(|name| name == topic) {
                mistakes.extend((!sight.denies(topic)).then(|| unknown(topic, closest(topic, existing()))));
                self.missing.push(topic.to_owned());
            }
        }
        // A dead-letter topic often comes into being with its first record.
        let dead_letters: BTreeSet<&str> = options.routes.iter().flat_map(|route| route.dead_letters()).collect();
        for topic in
            dead_letters.into_iter().filter(|topic| !sight.denies(topic) && !existing().any(|name| name == *topic))
        {
            let spare =
                existing().filter(|name| !named.contains(name) && strsim::damerau_levenshtein(name, topic) <= 2);
            if let Some(like) = closest(topic, spare) {
                mistakes.push(unknown(topic, Some(like)));
                self.missing.push(topic.to_owned());
                continue;
            }
            self.notes
                .push(format!("dead-letter topic {topic} does not exist, so nothing counts as dead-lettered there"));
        }
        if let Some(pattern) =
            options.topics.as_ref().filter(|pattern| !existing().any(|name| pattern.whole.is_match(name)))
            && !pattern.names().iter().any(|name| sight.denies(&name.sample()))
        {
            let typed = &pattern.typed;
            mistakes.push(Error::NoTopicMatches {
                pattern: typed.to_owned(),
                suggestion: closest(typed, existing()).map(str::to_owned),
            });
        }
        if self.read.binary_search(&options.marker_topic).is_err() && !sight.denies(&options.marker_topic) {
            self.notes.push(format!("no marker topic {}, so no consume markers", options.marker_topic));
        }
        mistakes
    }

    /// The changelog topic that shows `group` to be a Kafka Streams application with state.
    pub fn changelog_of(&self, group: &str) -> Option<&str> {
        let belongs = |topic: &&String| {
            let store = topic.strip_prefix(group).and_then(|rest| rest.strip_suffix(CHANGELOG_SUFFIX));
            store.is_some_and(|store| store.starts_with('-'))
        };
        self.changelogs.iter().filter(belongs).min().map(String::as_str)
    }
}

/// Whether a topic of this name is read, if there is one.
pub fn is_wanted(options: &Options, topic: &str) -> bool {
    let is_chosen = match &options.topics {
        _ if topic == options.marker_topic || options.named_topics().any(|name| name == topic) => true,
        Some(pattern) => pattern.whole.is_match(topic),
        None => options.routes.is_empty() || options.named_topics().any(|source| is_named_after(topic, source)),
    };
    is_chosen && !has_internal_name(topic)
}

/// The topics that are read though no route names them or their source.
pub fn scope(options: &Options) -> Vec<Name> {
    match &options.topics {
        Some(pattern) => pattern.names(),
        None => Vec::from_iter(options.routes.is_empty().then_some(Name::Any)),
    }
}

fn is_internal(topic: &Topic) -> bool {
    topic.internal || has_internal_name(&topic.name)
}

/// Whether `topic` is a retry or dead-letter topic of `source`, as `placed-retry-0` or `dlq.placed`.
pub fn is_named_after(topic: &str, source: &str) -> bool {
    topic.match_indices(source).any(|(at, _)| {
        let (before, after) = (&topic[..at], &topic[at + source.len()..]);
        let whole = !before.ends_with(char::is_alphanumeric)
            && !after.starts_with(|c: char| c.is_lowercase() || c.is_numeric());
        let rest = format!("{before} {after}");
        whole && (is_retry(&rest) || is_dead_letter(&rest))
    })
}

pub fn is_retry(topic: &str) -> bool {
    topic.to_lowercase().contains("retry")
}

pub fn is_dead_letter(topic: &str) -> bool {
    let topic = topic.to_lowercase();
    ["dlq", "dlt", "dead-letter", "dead_letter", "deadletter"].iter().any(|word| topic.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_and_dead_letter_topics_are_known_by_their_source() {
        for topic in ["placed-retry-0", "placed.DLT", "placed_dlq", "retry.placed", "placedRetry", "placed-enrich-dlt"]
        {
            assert!(is_named_after(topic, "placed"), "{topic}");
        }
        for topic in ["placed", "placed-v2", "placed2-dlq", "misplaced-retry", "shipped-retry"] {
            assert!(!is_named_after(topic, "placed"), "{topic}");
        }
    }
}
