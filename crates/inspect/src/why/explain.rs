//! A finding in words, and the command that mends it.

use hopline_cluster::GroupKind;
use hopline_runtime::text;

use super::reason::Place;
use super::{Culprit, Finding, Reason, Verdict};

impl Finding {
    pub fn detail(&self, now_ms: i64) -> String {
        let place = match &self.place {
            Ok(place) => place,
            Err(why) => return why.clone(),
        };
        let Place { span, committed, .. } = place;
        let next = self.next.unwrap_or(span.stable);
        let culprit = self.culprit.as_ref().map(|culprit| culprit.describe(now_ms));
        let mut detail = match self.reason {
            Reason::CoordinatorStuck if culprit.is_none() => format!(
                "it waits at offset {} behind a transaction whose marker is not replicated; look for missing replicas",
                span.stable
            ),
            Reason::HangingTransaction | Reason::CoordinatorStuck | Reason::OpenTransaction => {
                let culprit = culprit.unwrap_or_else(|| unnamed(place.open.as_ref().err()));
                format!("it waits at offset {} behind {culprit}", span.stable)
            }
            Reason::PendingOffsetCommit => {
                let fault = place.pending.as_ref().and_then(|open| open.as_ref().err());
                let culprit = culprit.unwrap_or_else(|| unnamed(fault));
                let shared = place.pending.iter().flatten().any(|open| open.len() > 1);
                let hedge = if shared && self.culprit.is_some() { "one of several, perhaps " } else { "" };
                format!("its next offset waits in {hedge}{culprit}")
            }
            Reason::Rebalancing => {
                "partitions are changing hands; if this lasts, look for a member that restarts or is slow to poll"
                    .into()
            }
            Reason::NoConsumer if place.has_members => "the group has members, but none holds this partition".into(),
            Reason::NoConsumer => format!("the group has no members; start its consumer, which has offset {next} next"),
            Reason::Lagging => {
                let who = self.member().map(|member| format!("; {member} holds it")).unwrap_or_default();
                let moved = if self.moved { "moved" } else { "did not move" };
                let simple = place.kind == GroupKind::Simple && !self.moved;
                let hint =
                    if simple { "; such a group has no members, and may commit only at checkpoints" } else { "" };
                format!("offset {next} is next, and its commit {moved} between the looks{who}{hint}")
            }
            Reason::Unknown if committed.is_some() => {
                format!("its offset is beyond the log's end, {}; the log was truncated or made again", span.end)
            }
            Reason::Unknown => "it has never committed here, so only its consumer knows where it is".into(),
            Reason::CaughtUp if self.next.is_some() => "it has read all that was there at the first look".into(),
            Reason::CaughtUp if committed.is_some_and(|offset| offset <= span.stable) && span.stable < span.end => {
                "it has read all that is committed, and no transaction stood at both looks".into()
            }
            Reason::CaughtUp if committed.unwrap_or(0).max(span.log_start) < span.end => {
                "only markers or aborted records remain".into()
            }
            Reason::CaughtUp => "nothing is left to read".into(),
        };
        let may_wait = committed.map_or(self.reason == Reason::Unknown, |offset| offset > span.stable);
        if may_wait && !self.moved && span.stable < span.end {
            detail +=
                &format!("; a transaction is open from offset {}, and holds any read_committed consumer", span.stable);
        }
        if let Some(offset) = committed.filter(|offset| *offset < span.log_start) {
            detail += &format!("; offsets {offset} to {} were deleted before it committed them", span.log_start - 1);
        }
        detail
    }

    /// `connection` is the words that take a tool to the cluster.
    pub fn command(&self, connection: &[String]) -> Option<String> {
        let (group, partition) =
            (format!("--group={}", self.group), format!("{}:{}", self.partition.0, self.partition.1));
        let verdict = self.culprit.as_ref().map(|culprit| (&culprit.verdict, culprit.standing.claimant()));
        let id;
        let (tool, words): (&str, &[&str]) = match (verdict, self.reason) {
            (Some((Verdict::Hanging, _)), _) => ("hopline why", &[&group, "--abort"]),
            (Some((Verdict::CoordinatorStuck, _)), _) | (_, Reason::CoordinatorStuck) => {
                ("kafka-topics", &["--describe", "--under-min-isr-partitions"])
            }
            (Some((Verdict::Live, Some(owner))), _) => {
                id = format!("--transactionalId={}", owner.transactional_id);
                ("hopline transactions", &["forceTerminateTransaction", &id])
            }
            (_, Reason::Rebalancing) => ("kafka-consumer-groups", &["--describe", &group, "--members", "--verbose"]),
            (_, Reason::Unknown) if self.committed().is_some() => (
                "kafka-consumer-groups",
                &["--reset-offsets", &group, "--topic", &partition, "--to-earliest", "--dry-run"],
            ),
            _ => return None,
        };
        let words = connection.iter().map(String::as_str).chain(words.iter().copied());
        Some(format!("{tool} {}", shlex::try_join(words).ok()?))
    }
}

fn unnamed(fault: Option<&String>) -> String {
    match fault {
        Some(fault) => format!("an open transaction that cannot be named: {fault}"),
        None => "an open transaction".into(),
    }
}

impl Culprit {
    fn describe(&self, now_ms: i64) -> String {
        let producer = self.standing.producer;
        let Some(owner) = self.standing.claimant() else {
            let id = self.standing.owner.as_ref().map(|owner| format!(" ({:?})", owner.transactional_id));
            let who = format!("a transaction of producer {}{}", producer.id, id.unwrap_or_default());
            return match &self.verdict {
                Verdict::Unproven(doubt) => format!("{who}, which may be live or hanging: {doubt}"),
                _ => format!("{who}, which hangs: no coordinator will ever end it"),
            };
        };
        let who = format!("transaction {:?} of producer {}", owner.transactional_id, producer.id);
        match &self.verdict {
            Verdict::CoordinatorStuck => format!(
                "{who}, which is in {} while broker {} fails to write its marker; look for missing replicas",
                owner.state, owner.coordinator
            ),
            Verdict::Unproven(doubt) => format!("{who}: {doubt}"),
            _ => format!(
                "{who}, open for {} of its {}; end it by force only if its producer is gone",
                text::duration(owner.start_ms.map_or(0, |start| now_ms.saturating_sub(start).max(0))),
                text::duration(owner.timeout_ms.into())
            ),
        }
    }
}
