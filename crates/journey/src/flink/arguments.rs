//! The routes and settings as the jar's functions take them: JSON, with topics as Java's regular expressions.

use std::collections::{BTreeMap, BTreeSet};

use hopline_cluster::CHANGELOG_SUFFIX;
use serde_json::{Value, json};

use super::{Job, JobError, sql};
use crate::names::{Name, Names};
use crate::route::{Step, Steps};
use crate::time::millis;

/// Flink compiles a literal into a Java constant, which holds 64 KiB.
const LITERAL_BYTES_MAX: usize = 60_000;
/// A stuck step is looked up again after the lateness at most, and up to two of the jar's ticks later.
const SIGN_MARGIN_MS: i64 = 10_000;

impl Job<'_> {
    pub(super) fn reading(&self) -> Result<String, JobError> {
        let options = self.options;
        let by_topic = || options.correlate_by_topic.iter();
        let rules = by_topic()
            .map(|(topic, by)| (exactly(topic), by))
            .chain(by_topic().map(|(topic, by)| (named_after(topic), by)))
            .chain(options.correlate.iter().map(|by| (format!("(?!{}\\z).*", exactly(&options.marker_topic)), by)));
        let rules = Vec::from_iter(rules.map(|(topics, by)| json!({"topics": topics, "by": by.to_string()})));
        literal(sql::json(&json!({"correlate": rules, "keys": options.keys.name()})))
    }

    pub(super) fn routes(&self) -> Result<String, JobError> {
        let names = Names::default();
        let steps = Steps::new(&self.options.routes, millis(self.options.deadline), &names);
        let place = |topic: Name| {
            let place = steps.place(topic);
            let [writer, pipeline] = [place.writer, place.pipeline].map(|name| names.optional(name));
            let place =
                json!({"writer": writer, "pipeline": pipeline, "depth": place.depth, "deadLetter": place.dead_letter});
            (names.text(topic).to_string(), place)
        };
        let topics = steps.all().iter().flat_map(|step| step.targets().chain([step.topic]));
        let lines = steps.all().iter().map(|step| format!("\n    {}", sql::json(&self.step(step, &names))));
        literal(format!(
            "{{\"deadlineMs\":{},\"skewMs\":{},\"steps\":[{}],\n    \"places\":{}}}",
            millis(self.options.deadline),
            millis(self.options.skew),
            Vec::from_iter(lines).join(","),
            sql::json(&json!(BTreeMap::from_iter(topics.map(place)))),
        ))
    }

    fn step(&self, step: &Step, names: &Names) -> Value {
        let texts = |list: &[Name]| Vec::from_iter(list.iter().map(|name| names.optional(*name)));
        let (topic, service) = (names.text(step.topic), names.text(step.service));
        let has_changelog = self.survey.has_changelog(&service, self.options);
        let scopes = step.scopes.iter().map(|scope| {
            let pipeline = scope.pipeline.and_then(|name| names.optional(name));
            json!({"pipeline": pipeline, "deadlineMs": scope.deadline_ms, "filter": scope.filter || has_changelog})
        });
        json!({
            "topic": *topic,
            "service": *service,
            "next": texts(&step.next),
            "deadLetters": texts(&step.dead_letters),
            "inputs": texts(&step.inputs),
            "marks": self.survey.marking.contains(&*service),
            "lostUntilMs": step.next.iter().any(|topic| self.survey.lossy.contains(&*names.text(*topic))).then_some(self.survey.taken_ms),
            "scopes": Vec::from_iter(scopes),
            "detours": named_after(&topic),
        })
    }

    pub(super) fn horizon(&self) -> String {
        sql::string(&sql::json(&json!({
            "windowMs": millis(self.timing.window),
            "fromMs": self.timing.first_window_ms().unwrap_or(i64::MIN),
            "latenessMs": millis(self.timing.lateness),
            "retentionMs": millis(self.timing.retention.saturating_add(self.options.longest_deadline())),
        })))
    }

    pub(super) fn signs_kept_ms(&self) -> i64 {
        millis(self.timing.lateness.saturating_add(self.options.longest_deadline())).saturating_add(SIGN_MARGIN_MS)
    }

    /// The topics that there are now, and the marker, retry and dead-letter topics that may come.
    pub(super) fn topic_pattern(&self) -> String {
        let routed = BTreeSet::from_iter(self.options.named_topics());
        let known = self.survey.selection.read.iter().chain([&self.options.marker_topic]).map(String::as_str);
        let named = BTreeSet::from_iter(known.chain(routed.iter().copied())).into_iter().map(exactly);
        let detours = routed.iter().copied().filter(|_| self.options.topics.is_none()).map(named_after);
        format!("^(?!.*{CHANGELOG_SUFFIX}\\z)(?:{})\\z", Vec::from_iter(named.chain(detours)).join("|"))
    }
}

fn literal(json: String) -> Result<String, JobError> {
    if json.len() > LITERAL_BYTES_MAX { Err(JobError::TooLong(json.len())) } else { Ok(sql::string(&json)) }
}

fn exactly(topic: &str) -> String {
    regex::escape(topic).replace("\\-", "-")
}

/// What [`crate::topics::is_named_after`] accepts.
fn named_after(source: &str) -> String {
    let word = ".*(?i:retry|dl[qt]|dead[-_]?letter).*";
    let source = format!("(?<![A-Za-z0-9]){}(?![a-z0-9])", exactly(source));
    format!("{word}{source}.*|.*{source}{word}")
}
