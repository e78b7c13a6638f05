//! Which of the pipeline's alarms hold now, and which cause masks which symptom. It has no socket or clock.

use std::collections::{BTreeMap, BTreeSet};

use hopline_alarms::model::Activation;
use hopline_alarms::{Condition, Desk};
use hopline_inspect::watch::Transaction;
use hopline_journey::Reason;
use hopline_journey::live::StepSummary;
use hopline_runtime::text;

use super::classes::Class;

/// Fewer lost traces raise no alarm, however small the flow.
const DROPS_MIN: u64 = 5;
/// The longest that a step's alarm outlasts its cause, so that one at the edge of its deadline does not chatter.
const STEADY_MS_MAX: i64 = 60_000;
/// The watch on transactions is a few seconds behind the verdicts.
const WATCH_MS: i64 = 10_000;

pub struct Conditions {
    drop_rate: f64,
    /// What lingers: each alarm as it last held, and until when it is kept.
    lingering: BTreeMap<String, (Condition, i64)>,
    /// Since when something has held that raises an alarm only if it lasts.
    since: BTreeMap<String, i64>,
    /// Until the first look, the alarms that were raised at the last stop. What they wait for has lasted long enough.
    inherited: BTreeSet<String>,
}

impl Conditions {
    pub fn new(drop_rate: f64, desk: &Desk) -> Conditions {
        let raised =
            desk.pipeline().into_iter().filter(|shown| shown.activation.as_ref().is_some_and(Activation::is_active));
        let inherited = raised.map(|shown| shown.name.to_string()).collect();
        Conditions { drop_rate, lingering: BTreeMap::new(), since: BTreeMap::new(), inherited }
    }

    /// Causes come before their symptoms.
    pub fn judge(&mut self, steps: &[StepSummary], open: &[Transaction], now_ms: i64) -> Vec<Condition> {
        self.lingering.retain(|_, (_, until_ms)| now_ms < *until_ms);
        let (before, inherited) = (std::mem::take(&mut self.since), std::mem::take(&mut self.inherited));
        let mut lasted_ms = |what: String, alarm: String| {
            let first_ms = if inherited.contains(&alarm) { i64::MIN } else { now_ms };
            now_ms.saturating_sub(*self.since.entry(what.clone()).or_insert(*before.get(&what).unwrap_or(&first_ms)))
        };

        let mut groups = BTreeMap::<String, Condition>::new();
        let mut unexplained = Vec::new();
        for step in steps {
            if let Some(group) = step.group.as_ref().filter(|group| !group.simple) {
                let is_empty = !group.has_members && group.lag > 0;
                let (what, name) = (format!("{} {}", group.group, step.step.topic), Class::Group.name_of(&group.group));
                let is_late = is_empty && lasted_ms(what, name) >= step.deadline_ms;
                let holds = is_late || !group.has_members && step.stuck.contains_key(&Reason::NoConsumer);
                let alarm = groups
                    .entry(group.group.clone())
                    .or_insert_with(|| Class::Group.condition(&group.group, Vec::new(), None));
                alarm.location.push(step.step.topic.clone());
                alarm.note = alarm
                    .note
                    .take()
                    .or(holds.then(|| format!("{} offsets are waiting on {}", group.lag, step.step.topic)));
            }
            let is_held = step.stuck.contains_key(&Reason::OpenTransaction);
            let name = Class::Stuck.name_of(&subject(step));
            unexplained.push(is_held && lasted_ms(subject(step), name) > step.deadline_ms.saturating_add(WATCH_MS));
        }

        let mut all = self.transactions(steps, open, now_ms);
        let causes = all.len();
        for (name, alarm) in groups {
            // The steps behind a group that is back need a moment to catch up.
            let longest_ms = steps.iter().filter(|step| step.group.as_ref().is_some_and(|group| group.group == name));
            let longest_ms = longest_ms.map(|step| step.deadline_ms).max().unwrap_or(0);
            all.push(self.linger(alarm, longest_ms, "it has members again, and is catching up", now_ms));
        }
        for (step, is_unexplained) in steps.iter().zip(unexplained) {
            let (subject, topics) = (subject(step), Vec::from_iter(topics(step).cloned()));
            let group = step.group.as_ref().map(|group| Class::Group.name_of(&group.group));
            let blocker = all[..causes].iter().find(|cause| cause.location.iter().any(|topic| topics.contains(topic)));
            let parent =
                blocker.or(all.iter().find(|cause| Some(&cause.name) == group.as_ref() && cause.note.is_some()));
            let parent = parent.map(|cause| cause.name.clone());
            // Behind a transaction it waits for that one's alarm, so that the operator gets the cause alone.
            let waits = |reason: &Reason| match reason {
                Reason::OpenTransaction => blocker.is_some() || is_unexplained,
                reason => [Reason::Lagging, Reason::NoConsumer].contains(reason),
            };
            let reasons = step
                .stuck
                .iter()
                .filter(|(reason, _)| waits(reason))
                .map(|(reason, traces)| format!("{traces} {reason}"));
            let backlog = (step.backlog_offsets > 0).then(|| format!("a backlog of {} offsets", step.backlog_offsets));
            let reasons = Vec::from_iter(reasons.chain(backlog));
            let note = (!reasons.is_empty())
                .then(|| format!("past {}: {}", text::duration(step.deadline_ms), reasons.join(", ")));
            let steady_ms = if parent.is_some() { 0 } else { step.deadline_ms.min(STEADY_MS_MAX) };
            let stuck = Condition { parent, ..Class::Stuck.condition(&subject, topics.clone(), note) };
            all.push(self.linger(stuck, steady_ms, "it has caught up", now_ms));

            let (lost, arrived) = (step.delivery.dropped + step.delivery.aborted, step.delivery.arrived);
            let is_losing = lost >= DROPS_MIN && lost as f64 > self.drop_rate * arrived as f64;
            let note = is_losing.then(|| format!("{lost} of the last {arrived} traces were dropped or aborted"));
            all.extend((!step.next_topics.is_empty()).then(|| Class::Drops.condition(&subject, topics, note)));
        }
        all
    }

    /// Those that have held a step's topic for longer than its deadline, and for one more deadline after their end.
    fn transactions(&mut self, steps: &[StepSummary], open: &[Transaction], now_ms: i64) -> Vec<Condition> {
        let mut blocking = BTreeMap::new();
        for transaction in open {
            let held = BTreeSet::from_iter(transaction.partitions.iter().map(|hold| hold.topic.clone()));
            let deadlines = || {
                steps.iter().filter(|step| topics(step).any(|topic| held.contains(topic))).map(|step| step.deadline_ms)
            };
            let (age_ms, account) = (now_ms.saturating_sub(transaction.open_since_ms()), &transaction.account);
            if deadlines().any(|deadline_ms| age_ms > deadline_ms) {
                let subject =
                    account.transactional_id.clone().unwrap_or_else(|| format!("producer {}", account.producer_id));
                let (longest_ms, held) = (deadlines().max().unwrap_or(0), Vec::from_iter(held));
                let note = format!("open for {} on {}", text::duration(age_ms), held.join(", "));
                let alarm =
                    self.linger(Class::Transaction.condition(&subject, held, Some(note)), longest_ms, "", now_ms);
                blocking.insert(alarm.name.clone(), alarm);
            }
        }
        for (ended, _) in self.lingering.values().filter(|(alarm, _)| alarm.class == Class::Transaction.name()) {
            let note = Some("it has ended, and the steps behind it are catching up".to_owned());
            blocking.entry(ended.name.clone()).or_insert_with(|| Condition { note, ..ended.clone() });
        }
        blocking.into_values().collect()
    }

    /// Keeps an alarm that no longer holds raised for `for_ms`, with the note `meanwhile`.
    fn linger(&mut self, alarm: Condition, for_ms: i64, meanwhile: &str, now_ms: i64) -> Condition {
        if alarm.note.is_some() {
            self.lingering.insert(alarm.name.clone(), (alarm.clone(), now_ms.saturating_add(for_ms)));
            return alarm;
        }
        Condition { note: self.lingering.contains_key(&alarm.name).then(|| meanwhile.to_owned()), ..alarm }
    }
}

fn subject(StepSummary { step, .. }: &StepSummary) -> String {
    Vec::from_iter([&step.topic, &step.service].into_iter().chain(&step.next_topic).map(String::as_str)).join(" > ")
}

fn topics(step: &StepSummary) -> impl Iterator<Item = &String> {
    [&step.step.topic].into_iter().chain(&step.next_topics)
}
