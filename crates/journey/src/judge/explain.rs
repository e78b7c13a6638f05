//! A verdict in a sentence: the evidence, and what may still be true.

use super::{Cause, Doubt, Proof, Situation, Verdict};
use crate::journey::Place;
use crate::record::{Fact, Position};
use crate::trace::Claim;
use hopline_runtime::text::closest;

/// A sentence names this many groups, and counts the rest.
const GROUPS_NAMED_MAX: usize = 5;

impl Situation {
    pub fn explain(&self, claim: &Claim<'_>, record: &Fact<'_>, verdict: Verdict) -> String {
        let next = self.names.text(claim.step.next_label);
        match verdict {
            Verdict::Done { proof: Proof::Output, .. } => format!("its output is on {next}"),
            Verdict::Done { proof: Proof::Correlated, .. } => format!("{next} has a record with its id"),
            Verdict::Done { proof: Proof::CommittedPast | Proof::Marker, .. } => self.reading(claim),
            Verdict::Done { proof: Proof::Filtered, .. } => {
                format!("{}, and a filter need write nothing", self.reading(claim))
            }
            Verdict::Unproven(Doubt::OutputsLost) => {
                format!("{}, but {next} has lost offsets that may have held its output", self.reading(claim))
            }
            Verdict::Unproven(Doubt::SharedOutput) => {
                format!("{next} has fewer records with its id than there were inputs")
            }
            Verdict::Unproven(Doubt::LinksOmitted) => {
                format!("{}, and some outputs on {next} have more inputs than a header can link", self.reading(claim))
            }
            Verdict::Pending if self.now_ms == i64::MIN => "not judged yet: hopline is still reading".to_owned(),
            Verdict::Pending if self.now_ms.saturating_sub(record.arrival()) > claim.terms.deadline_ms => {
                "it was read or committed only just now, so its output may still come".to_owned()
            }
            Verdict::Pending => "within its deadline".to_owned(),
            Verdict::Stuck(cause) => self.explain_cause(claim, record.at, cause),
        }
    }

    /// An open transaction goes by its first offset, which stays the same whichever trace it holds up.
    pub fn transaction_of(&self, record: &Fact<'_>, verdict: Verdict) -> Option<Place> {
        let (at, producer_id) = match verdict {
            Verdict::Stuck(Cause::OutputOpen { at, producer_id }) => (at, Some(producer_id)),
            Verdict::Stuck(Cause::BehindOpen { producer_id }) => (record.at, Some(producer_id)),
            Verdict::Stuck(Cause::Aborted(at)) => (at, None),
            _ => return None,
        };
        let open = self.open_transactions(at.topic, at.partition);
        let open = open.iter().find(|open| Some(open.producer_id) == producer_id && open.first_offset <= at.offset);
        let offset = open.map_or(at.offset, |open| open.first_offset);
        Some(Place { topic: self.names.text(at.topic).to_string(), partition: at.partition, offset })
    }

    fn explain_cause(&self, claim: &Claim<'_>, at: Position, cause: Cause) -> String {
        let text = |name| self.names.text(name);
        let (service, next) = (text(claim.step.service), text(claim.step.next_label));
        match cause {
            Cause::DeadLettered(at) => format!("its dead letter is at {}", self.place(at)),
            Cause::OutputOpen { at, producer_id } => {
                format!("its output at {} is in {}", self.place(at), self.transaction(at, producer_id))
            }
            Cause::BehindOpen { producer_id } => format!("it waits behind {}", self.transaction(at, producer_id)),
            Cause::Aborted(at) => format!("its output at {} was aborted, and none was committed since", self.place(at)),
            Cause::BrokenAtKey(topic) => {
                format!(
                    "{} has a record with its key but not its trace; {service} may not pass the headers on",
                    text(topic)
                )
            }
            Cause::NeverContinued(topic) => {
                format!(
                    "{service} has continued no trace from this partition, and {} has records with no trace or a new one",
                    text(topic)
                )
            }
            Cause::Dropped => self.explain_drop(claim, at),
            Cause::WentElsewhere(topic) => {
                format!("{}; it went to {} and not to {next}", self.reading(claim), text(topic))
            }
            Cause::NoOutput => format!(
                "{}, and {next} has no output for it; the group may have begun at the end or committed before processing, \
                 or {service} may drop everything, change the key or use a retry topic",
                self.reading(claim)
            ),
            Cause::NoConsumer | Cause::Lagging => self.standing(claim, at),
            Cause::TopicUnreadable(topic) => {
                format!("{}, but part of {} could not be read", self.reading(claim), text(topic))
            }
            Cause::GroupUnreadable => format!("the consumer group of {service} could not be read"),
            Cause::Denied => {
                let denied = &self.setting(claim.step).denied;
                denied.own.iter().chain(&denied.aside).next().map(ToString::to_string).unwrap_or_default()
            }
            Cause::NoKnownGroup if self.groups.is_none() => {
                format!("no marker old enough shows that {service} read it, and group offsets are not read from files")
            }
            Cause::NoKnownGroup => {
                format!(
                    "{service} has no known group; {}",
                    who_reads(&text(at.topic), &self.setting(claim.step).readers)
                )
            }
        }
    }

    fn explain_drop(&self, claim: &Claim<'_>, at: Position) -> String {
        let service = self.names.text(claim.step.service);
        let mut sentence = if self.progress.continued_around(claim.step, at) && claim.evidence.marker.is_none() {
            format!(
                "{service} continued records before and after it, but not this one (a forward reset of offsets does this too)"
            )
        } else {
            format!("{service} read it and wrote nothing")
        };
        if let unread @ 1.. = self.log.selection.unread {
            sentence += &format!("; other topics went unread ({unread}), and --topics '.*' reads them");
        }
        sentence
    }

    fn reading(&self, claim: &Claim<'_>) -> String {
        match self.setting(claim.step).group.known() {
            Some(group) => format!("group {} committed past it", group.name),
            None => format!("a marker shows that {} read it", self.names.text(claim.step.service)),
        }
    }

    fn standing(&self, claim: &Claim<'_>, at: Position) -> String {
        let Some(group) = self.setting(claim.step).group.known() else { return String::new() };
        let (name, members) = (&group.name, if group.is_abandoned() { ", and has no members" } else { "" });
        match group.offsets.get(&at.partition) {
            Some(committed) => format!("group {name} stands at offset {committed}{members}"),
            None if group.exists => format!("group {name} has committed nothing on this partition{members}"),
            None => {
                let others = self.groups.iter().flat_map(|all| &all.groups).map(|group| group.name.as_str());
                let like = closest(name, others).map(|like| format!("; did you mean {like}?")).unwrap_or_default();
                format!("group {name} does not exist{like}")
            }
        }
    }

    fn transaction(&self, at: Position, producer_id: i64) -> String {
        let open = self.open_transactions(at.topic, at.partition).iter().find(|open| open.producer_id == producer_id);
        let since = open.map(|open| format!(", from offset {}", open.first_offset)).unwrap_or_default();
        match open.and_then(|open| open.id.as_ref()) {
            Some(id) => format!("open transaction {id} (producer {producer_id}{since})"),
            None => format!("an open transaction (producer {producer_id}{since})"),
        }
    }

    fn place(&self, at: Position) -> String {
        format!("{}-{}@{}", self.names.text(at.topic), at.partition, at.offset)
    }
}

pub(super) fn who_reads(topic: &str, groups: &[String]) -> String {
    let named = groups[..groups.len().min(GROUPS_NAMED_MAX)].join(", ");
    match groups.len().checked_sub(GROUPS_NAMED_MAX) {
        _ if groups.is_empty() => format!("no group has committed an offset on {topic}"),
        Some(more @ 1..) => format!("{topic} is read by {named} and {more} more (name one under [groups] in --config)"),
        _ => format!("{topic} is read by {named} (name one under [groups] in --config)"),
    }
}
