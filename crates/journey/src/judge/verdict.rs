//! The rules that take a claim's evidence to a verdict.

use std::io;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::situation::Setting;
use super::{GroupView, Lookups, Situation};
use crate::names::Name;
use crate::record::{Fact, Position};
use crate::trace::{Claim, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Done {
        proof: Proof,
        duration_ms: Option<i64>,
    },
    /// The evidence cannot exist, so the step is neither done nor stuck.
    Unproven(Doubt),
    /// Within its deadline, or its evidence may be still to come.
    Pending,
    Stuck(Cause),
}

impl Verdict {
    pub fn duration_ms(self) -> Option<i64> {
        match self {
            Verdict::Done { duration_ms, .. } => duration_ms,
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Output,
    Correlated,
    CommittedPast,
    Marker,
    Filtered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    OutputsLost,
    SharedOutput,
    LinksOmitted,
}

/// Why a step is stuck, with what an explanation needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    DeadLettered(Position),
    OutputOpen { at: Position, producer_id: i64 },
    BehindOpen { producer_id: i64 },
    Aborted(Position),
    BrokenAtKey(Name),
    NeverContinued(Name),
    Dropped,
    WentElsewhere(Name),
    NoOutput,
    NoConsumer,
    Lagging,
    TopicUnreadable(Name),
    GroupUnreadable,
    Denied,
    NoKnownGroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    DeadLettered,
    OpenTransaction,
    Aborted,
    TraceBroken,
    Dropped,
    NoOutput,
    NoConsumer,
    Lagging,
    Expired,
    Unknown,
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for Reason {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Reason, Self::Err> {
        Reason::deserialize(text.into_deserializer())
    }
}

impl Cause {
    pub fn reason(self) -> Reason {
        match self {
            Cause::DeadLettered(_) => Reason::DeadLettered,
            Cause::OutputOpen { .. } | Cause::BehindOpen { .. } => Reason::OpenTransaction,
            Cause::Aborted(_) => Reason::Aborted,
            Cause::BrokenAtKey(_) | Cause::NeverContinued(_) => Reason::TraceBroken,
            Cause::Dropped => Reason::Dropped,
            Cause::WentElsewhere(_) | Cause::NoOutput => Reason::NoOutput,
            Cause::NoConsumer => Reason::NoConsumer,
            Cause::Lagging => Reason::Lagging,
            Cause::TopicUnreadable(_) | Cause::GroupUnreadable | Cause::Denied | Cause::NoKnownGroup => Reason::Unknown,
        }
    }
}

impl Situation {
    /// The verdict, when it needs no look-up and does not depend on [`Situation::progress`].
    pub fn settled(&self, claim: &Claim<'_>, record: &Fact<'_>) -> Option<Verdict> {
        let step = claim.step;
        let known_elsewhere = self.log.census.has_sources || (record.stamp().is_some() && record.correlation.is_some());
        if claim.evidence.output.is_none() && !step.dead_letters.is_empty() && known_elsewhere {
            return None;
        }
        let case = Case::new(self, claim, record);
        if step.is_last() {
            Some(case.early().unwrap_or_else(|| Verdict::Stuck(case.last_cause())))
        } else {
            case.by_output()
        }
    }

    /// The verdicts, after adding to the claims what look-ups find.
    pub fn verdicts(
        &self,
        trace: &Trace<'_>,
        claims: &mut [Claim<'_>],
        lookups: &mut Lookups<'_>,
    ) -> io::Result<SmallVec<[Verdict; 4]>> {
        claims.iter_mut().map(|claim| self.judge(claim, &trace.records[claim.record], lookups)).collect()
    }

    /// The next time at which the clock alone may change an unfinished step's verdict.
    pub fn next_change(&self, claim: &Claim<'_>, record: &Fact<'_>) -> Option<i64> {
        let overdue_at = |since: i64| since.saturating_add(claim.terms.deadline_ms).saturating_add(1);
        let next_look = Case::new(self, claim, record).is_too_new().then_some(self.next_ms);
        let by_arrival = Some(overdue_at(record.arrival())).max(next_look);
        by_arrival.into_iter().chain(claim.evidence.marker.map(overdue_at)).filter(|time| *time > self.now_ms).min()
    }

    fn judge(&self, claim: &mut Claim<'_>, record: &Fact<'_>, lookups: &mut Lookups<'_>) -> io::Result<Verdict> {
        lookups.correlate(claim, record, self)?;
        lookups.trace_detours(claim, record, self)?;
        let case = Case::new(self, claim, record);
        Ok(match case.early() {
            Some(verdict) => verdict,
            None if claim.step.is_last() => Verdict::Stuck(case.last_cause()),
            None => Verdict::Stuck(case.cause(lookups)?),
        })
    }
}

struct Case<'c> {
    situation: &'c Situation,
    setting: &'c Setting,
    claim: &'c Claim<'c>,
    record: &'c Fact<'c>,
}

impl<'c> Case<'c> {
    fn new(situation: &'c Situation, claim: &'c Claim<'c>, record: &'c Fact<'c>) -> Self {
        Case { situation, setting: situation.setting(claim.step), claim, record }
    }

    fn by_output(&self) -> Option<Verdict> {
        let output = self.claim.evidence.output?;
        Some(match (output.shared, self.is_filter()) {
            (true, false) => Verdict::Unproven(Doubt::SharedOutput),
            _ => self.done(if output.inferred { Proof::Correlated } else { Proof::Output }, output.arrival),
        })
    }

    /// Every verdict but those that a missed deadline brings.
    fn early(&self) -> Option<Verdict> {
        let evidence = &self.claim.evidence;
        let by_dead_letter = || evidence.dead_letter.map(|at| Verdict::Stuck(Cause::DeadLettered(at)));
        let by_reading = || if self.claim.step.is_last() { self.by_last_read() } else { self.by_silence() };
        let by_youth = || (!self.is_overdue(self.record.arrival()) || self.is_undecided()).then_some(Verdict::Pending);
        self.by_output().or_else(by_dead_letter).or_else(by_reading).or_else(by_youth)
    }

    fn by_last_read(&self) -> Option<Verdict> {
        let evidence = &self.claim.evidence;
        let proof = match self.setting.group {
            GroupView::Known(_) => self.was_read().then_some(Proof::CommittedPast),
            GroupView::None => evidence.marker.map(|_| Proof::Marker),
            GroupView::Unreadable => None,
        };
        Some(self.done(proof?, evidence.marker.or(evidence.fetched)))
    }

    /// A record that was read and has no output is fine for a filter, and proves nothing where outputs are lost.
    fn by_silence(&self) -> Option<Verdict> {
        let evidence = &self.claim.evidence;
        if !self.was_read() || self.setting.unreadable.is_some() {
            return None;
        }
        let silent = evidence.open.is_none() && evidence.aborted.is_none();
        if silent && self.is_filter() {
            return Some(self.done(Proof::Filtered, None));
        }
        if silent && self.situation.log.census.omits_links.contains(&self.claim.step.service) {
            return Some(Verdict::Unproven(Doubt::LinksOmitted));
        }
        let age = self.record.timestamp.min(self.record.arrival());
        let lost =
            self.setting.outputs_lost_until.is_some_and(|until| age <= until) || (silent && evidence.output_marked);
        lost.then_some(Verdict::Unproven(Doubt::OutputsLost))
    }

    fn last_cause(&self) -> Cause {
        self.transaction_cause().unwrap_or_else(|| self.unread_cause())
    }

    fn cause(&self, lookups: &Lookups<'_>) -> io::Result<Cause> {
        if let Some(cause) = self.transaction_cause() {
            return Ok(cause);
        }
        if !self.was_read() {
            return Ok(self.unread_cause());
        }
        if self.setting.denied.aside.is_some() {
            return Ok(Cause::Denied);
        }
        if let Some(topic) = self.setting.unreadable {
            return Ok(Cause::TopicUnreadable(topic));
        }
        Ok(self.broken_cause(lookups)?.unwrap_or_else(|| self.silent_cause()))
    }

    fn transaction_cause(&self) -> Option<Cause> {
        let (evidence, at) = (&self.claim.evidence, self.record.at);
        if let Some((at, producer_id)) = evidence.open {
            return Some(Cause::OutputOpen { at, producer_id });
        }
        if self.setting.denied.own.is_some() {
            return Some(Cause::Denied);
        }
        let holds_back = |first_offset: i64| match &self.setting.group {
            GroupView::Known(group) => !group.is_past(at.partition, first_offset),
            GroupView::None | GroupView::Unreadable => evidence.marker.is_none(),
        };
        let open = self.situation.open_transactions(at.topic, at.partition);
        if let Some(open) = open.iter().find(|open| open.first_offset < at.offset && holds_back(open.first_offset)) {
            return Some(Cause::BehindOpen { producer_id: open.producer_id });
        }
        let given_up = self.setting.group == GroupView::None || self.was_read();
        evidence.aborted.filter(|_| given_up && self.setting.unreadable.is_none()).map(Cause::Aborted)
    }

    fn broken_cause(&self, lookups: &Lookups<'_>) -> io::Result<Option<Cause>> {
        if self.record.stamp().is_none() {
            return Ok(None);
        }
        let (situation, step) = (self.situation, self.claim.step);
        for topic in &step.next {
            if lookups.has_break(*topic, self.record, situation)? {
                return Ok(Some(Cause::BrokenAtKey(*topic)));
            }
        }
        let fresh = step.next.iter().find(|topic| situation.log.census.fresh_topics.contains(topic));
        let never = !situation.progress.continued_any(step, self.record.at.partition);
        Ok(fresh.filter(|_| never).map(|topic| Cause::NeverContinued(*topic)))
    }

    /// The record was read, and nothing answers it.
    fn silent_cause(&self) -> Cause {
        let (situation, step, evidence) = (self.situation, self.claim.step, &self.claim.evidence);
        let goes_by_its_name =
            situation.progress.is_signed(step) || situation.log.census.marking.contains(&step.service);
        if let Some(topic) = evidence.elsewhere.or(evidence.elsewhere_by_stranger.filter(|_| !goes_by_its_name)) {
            Cause::WentElsewhere(topic)
        } else if self.has_old_marker() || situation.progress.continued_around(step, self.record.at) {
            Cause::Dropped
        } else {
            Cause::NoOutput
        }
    }

    fn unread_cause(&self) -> Cause {
        match &self.setting.group {
            GroupView::Known(group) if group.is_abandoned() => Cause::NoConsumer,
            GroupView::Known(_) => Cause::Lagging,
            GroupView::Unreadable => Cause::GroupUnreadable,
            GroupView::None => Cause::NoKnownGroup,
        }
    }

    fn was_read(&self) -> bool {
        match &self.setting.group {
            GroupView::Known(_) => self.is_committed_past() && self.is_trusted(),
            GroupView::None => self.has_old_marker() && !self.is_too_new(),
            GroupView::Unreadable => false,
        }
    }

    /// While the cluster is followed: the topics have not yet been read far enough to say that an answer is missing.
    fn is_undecided(&self) -> bool {
        self.is_too_new() || (self.is_committed_past() && !self.is_trusted() && self.claim.evidence.open.is_none())
    }

    fn is_too_new(&self) -> bool {
        let at = self.record.at;
        self.situation
            .log
            .partitions
            .get(&(at.topic, at.partition))
            .is_some_and(|partition| at.offset >= partition.judged_to)
    }

    fn is_committed_past(&self) -> bool {
        self.setting.group.known().is_some_and(|group| group.is_past(self.record.at.partition, self.record.at.offset))
    }

    fn is_trusted(&self) -> bool {
        let at = self.record.at;
        self.setting
            .trusted
            .as_ref()
            .is_none_or(|trusted| trusted.get(&at.partition).is_some_and(|offset| *offset > at.offset))
    }

    fn has_old_marker(&self) -> bool {
        self.claim.evidence.marker.is_some_and(|time| self.is_overdue(time))
    }

    fn is_overdue(&self, since: i64) -> bool {
        self.situation.now_ms.saturating_sub(since) > self.claim.terms.deadline_ms
    }

    fn is_filter(&self) -> bool {
        self.claim.terms.filter || self.setting.changelog.is_some()
    }

    fn done(&self, proof: Proof, time: Option<i64>) -> Verdict {
        Verdict::Done { proof, duration_ms: time.map(|time| time.saturating_sub(self.record.arrival())) }
    }
}
