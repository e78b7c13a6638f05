//! Turns what the brokers say of some partitions into accounts of their transactions, and spares them repeats.

use std::collections::BTreeMap;

use hopline_cluster::{PerPartition, Span, Standing, TopicPartition};

use super::history::{Answers, Key};
use super::{Account, Verdict};
use crate::why;

/// While a partition's stable offset stands still, its verdicts are kept this long. Proof takes many requests.
const KEEP_MS: i64 = 5000;
const PROBLEMS_MAX: usize = 10;

pub struct Asker {
    /// How a suggested command reaches the cluster.
    bootstrap: String,
    known: BTreeMap<TopicPartition, Known>,
}

struct Known {
    asked_at_ms: i64,
    stable: i64,
    /// It is the second answer at this stable offset, or a later one.
    is_repeat: bool,
    answer: Result<Vec<(Standing, why::Verdict)>, String>,
}

impl Asker {
    pub fn new(bootstrap: String) -> Asker {
        Asker { bootstrap, known: BTreeMap::new() }
    }

    pub fn due(&self, spans: &[&Span], now_ms: i64) -> Vec<TopicPartition> {
        let due = spans.iter().map(|span| ((span.topic.clone(), span.partition), span.stable));
        let due = due.filter(|(partition, stable)| {
            !self.known.get(partition).is_some_and(|known| {
                known.is_repeat && known.stable == *stable && (0..KEEP_MS).contains(&(now_ms - known.asked_at_ms))
            })
        });
        due.map(|(partition, _)| partition).collect()
    }

    /// `fresh` is what the brokers said of the partitions that were due.
    pub fn answers(&mut self, spans: &[&Span], mut fresh: PerPartition<Vec<Standing>>, now_ms: i64) -> Answers {
        let (mut answers, mut earlier) = (Answers::default(), std::mem::take(&mut self.known));
        let mut refused = 0;
        for span in spans {
            let partition = (span.topic.clone(), span.partition);
            let (answer, last) = (fresh.remove(&partition), earlier.remove(&partition));
            let is_fresh = answer.is_some();
            let known = match (answer, last) {
                (Some(answer), last) => Known {
                    asked_at_ms: now_ms,
                    stable: span.stable,
                    is_repeat: last.as_ref().is_some_and(|last| last.stable == span.stable),
                    answer: answer.map(|all| judged(all, last.as_ref())).map_err(|fault| fault.to_string()),
                },
                (None, Some(last)) => last,
                (None, None) => continue,
            };
            match &known.answer {
                Ok(all) => {
                    answers.described.extend(is_fresh.then(|| partition.clone()));
                    // Without a new answer, the stable offset vouches for the oldest alone.
                    let open = all.iter().filter(|(standing, _)| is_fresh || standing.first_offset == span.stable);
                    answers.open.extend(open.map(|(standing, verdict)| self.account(standing, verdict)));
                }
                Err(fault) => {
                    refused += 1;
                    answers.problems.extend((refused <= PROBLEMS_MAX).then(|| {
                        let Span { topic, partition, stable, .. } = span;
                        format!("the producer that holds {topic}-{partition} at offset {stable} is unknown: {fault}")
                    }));
                }
            }
            self.known.insert(partition, known);
        }
        if refused > PROBLEMS_MAX {
            answers.problems.push(format!("the same goes for {} more partitions", refused - PROBLEMS_MAX));
        }
        answers
    }

    fn account(&self, standing: &Standing, verdict: &why::Verdict) -> (Key, (Account, Option<String>)) {
        let ((topic, partition), producer) = (standing.partition.clone(), standing.producer);
        // An owner that does not claim the partition is at a later transaction, whose times are not this one's.
        let (owner, claimant) = (standing.owner.as_ref(), standing.claimant());
        let account = Account {
            transactional_id: owner.map(|owner| owner.transactional_id.clone()),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            coordinator_state: owner.map(|owner| owner.state.clone()),
            started_ms: claimant.and_then(|claimant| claimant.start_ms),
            timeout_ms: claimant.map(|claimant| claimant.timeout_ms.into()),
            verdict: match verdict {
                why::Verdict::Live => Verdict::Live,
                why::Verdict::CoordinatorStuck => Verdict::CoordinatorStuck,
                why::Verdict::Hanging => Verdict::Hanging,
                why::Verdict::Unproven(_) => Verdict::Unknown,
            },
            detail: evidence(verdict),
        };
        let key = Key { topic, partition, first_offset: standing.first_offset, producer_id: producer.id };
        let command = (*verdict == why::Verdict::Hanging).then(|| self.abort(&key)).flatten();
        (key, (account, command))
    }

    /// It names the first offset, so that it can never hit a later transaction.
    fn abort(&self, key: &Key) -> Option<String> {
        let (partition, offset) = (key.partition.to_string(), key.first_offset.to_string());
        let tool = ["hopline", "transactions", "--bootstrap-server", &self.bootstrap, "abort"];
        let place = ["--topic", &key.topic, "--partition", &partition, "--start-offset", &offset];
        shlex::try_join(tool.into_iter().chain(place)).ok()
    }
}

/// It names no partition or age, as it stands for the whole transaction until the next answer.
fn evidence(verdict: &why::Verdict) -> String {
    match verdict {
        why::Verdict::Live => "its coordinator will end it, when the producer asks or at its timeout".to_owned(),
        why::Verdict::CoordinatorStuck => "its outcome is fixed, but its coordinator's marker has not come".to_owned(),
        why::Verdict::Hanging => "no coordinator claims it, so no timeout or restart is sure to end it".to_owned(),
        // The watch looks again by itself.
        why::Verdict::Unproven(doubt) => {
            format!("it may be live or hanging: {}", doubt.trim_end_matches("; run again"))
        }
    }
}

fn judged(all: Vec<Standing>, last: Option<&Known>) -> Vec<(Standing, why::Verdict)> {
    let earlier = last.and_then(|last| last.answer.as_deref().ok()).unwrap_or_default();
    let judge = |standing: Standing| {
        let verdict = earlier.iter().find_map(|(earlier, _)| why::judge(earlier, &standing));
        let verdict = verdict.unwrap_or_else(|| match why::judge(&standing, &standing) {
            // One look accuses nobody.
            Some(why::Verdict::Hanging) | None => why::Verdict::Unproven("it has been seen only once so far".into()),
            Some(why::Verdict::CoordinatorStuck) => why::Verdict::Live,
            Some(verdict) => verdict,
        });
        (standing, verdict)
    };
    all.into_iter().map(judge).collect()
}
