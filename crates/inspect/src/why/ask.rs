//! Looks at the cluster twice, and aborts what hangs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hopline_cluster::access::{Access, Name, Operation, Right};
use hopline_cluster::{
    Brokers, Fault, Group, GroupKind, Membership, PerPartition, Plan, Span, Standing, TopicPartition,
};
use hopline_runtime::text;
use tokio::time::{Instant, sleep, sleep_until};

use super::reason::{Holder, Place};
use super::{Finding, Verdict, judge};

/// The least time between the looks.
const APART: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] hopline_cluster::Error),
    #[error("there is no group {name:?}; {}", match like {
        Some(like) => format!("did you mean {like:?}?"),
        None => "a group exists once it has joined or committed".to_owned(),
    })]
    NoGroup { name: String, like: Option<String> },
    #[error("{0:?} is a share group, or not one of consumers, so it has no offsets to explain")]
    NotConsumers(String),
}

#[derive(Debug, thiserror::Error)]
pub enum AbortError {
    #[error("it has changed since it was shown to hang; run again")]
    Changed,
    #[error("access is denied; grant Alter on the cluster")]
    Denied,
    #[error(transparent)]
    Fault(#[from] Fault),
}

#[derive(Default)]
pub struct Answer {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// What could not be read, besides the findings that say so.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub(super) struct Look {
    places: BTreeMap<(String, TopicPartition), Result<Place, String>>,
    pub problems: Vec<String>,
}

impl Look {
    /// How a place stood at this look, which a later one found as `after`.
    pub fn before(&self, key: &(String, TopicPartition), after: &Place) -> Result<Place, String> {
        match (self.places.get(key), self.problems.first()) {
            (Some(place), _) => place.clone(),
            (None, Some(problem)) => Err(format!("the look before may have missed the group ({problem}); run again")),
            // The group took this partition between the looks, so no transaction has held it for both.
            (None, None) => {
                let span = Span { end: after.span.stable, ..after.span.clone() };
                Ok(Place { committed: None, span, pending: None, ..after.clone() })
            }
        }
    }

    /// So that a move since `earlier` still counts.
    fn with_offsets_of(mut self, earlier: &Look) -> Look {
        for (key, place) in &mut self.places {
            if let (Ok(place), Some(Ok(earlier))) = (place, earlier.places.get(key)) {
                place.committed = earlier.committed;
            }
        }
        self
    }
}

/// The next record, by partition and offset. Many groups stand at the same places.
type Nexts = BTreeMap<(TopicPartition, i64), Result<Option<i64>, Fault>>;

/// Clients commit every few seconds, so one that seems to stand still gets `patience` more, and another look.
pub async fn ask(brokers: &Brokers, group: Option<&str>, patience: Duration) -> Result<Answer, Error> {
    let first = look(brokers, group).await?;
    sleep(APART).await;
    let second = look(brokers, group).await?;
    let (looked_at, mut nexts) = (Instant::now(), Nexts::new());
    let mut answer = compare(brokers, &first, &second, &mut nexts).await;
    if !patience.is_zero() && answer.findings.iter().any(Finding::may_pass) {
        sleep_until(looked_at + patience.max(APART)).await;
        let third = look(brokers, group).await?;
        answer = compare(brokers, &second.with_offsets_of(&first), &third, &mut nexts).await;
    }

    let rights = [
        Right::group(Operation::Describe, group.map_or(Name::Any, Name::literal)),
        Right::topic(Operation::Describe, Name::Any),
    ];
    let access = brokers.check(&rights).await;
    if access[0] == Access::Denied {
        answer.problems.push(format!("ACLs hide {}; grant {}", group.unwrap_or("some groups"), rights[0]));
    } else if access[1] == Access::Denied {
        let hidden = "ACLs hide some topics, and the offsets on them; grant Read on each topic that the group reads";
        if answer.findings.is_empty() { &mut answer.problems } else { &mut answer.notes }.push(hidden.to_owned());
    } else if answer.findings.is_empty() && answer.problems.is_empty() {
        answer.notes.push("no group that was asked about holds a partition, or has committed on one".to_owned());
    }
    Ok(answer)
}

/// Looks once more, and writes the marker only if the very same transaction still hangs.
pub async fn abort(brokers: &Brokers, hanging: &Standing) -> Result<(), AbortError> {
    if brokers.check(&[Right::cluster(Operation::Alter)]).await == [Access::Denied] {
        return Err(AbortError::Denied);
    }
    let partition = &hanging.partition;
    let open = brokers.standing(std::slice::from_ref(partition)).await.remove(partition).ok_or(Fault::Unanswered)??;
    let same = open.iter().find(|now| judge(hanging, now) == Some(Verdict::Hanging)).ok_or(AbortError::Changed)?;
    let producer = same.producer;
    if producer != hanging.producer {
        return Err(AbortError::Changed);
    }
    let epoch = i16::try_from(producer.epoch).map_err(|_| AbortError::Changed)?;
    Ok(brokers.write_abort_marker(partition, producer.id, epoch, producer.coordinator_epoch.max(0)).await?)
}

async fn compare(brokers: &Brokers, first: &Look, second: &Look, nexts: &mut Nexts) -> Answer {
    let (mut findings, mut pairs) = (Vec::new(), Vec::new());
    for (key, after) in &second.places {
        match after.as_ref().map_err(String::clone).and_then(|after| Ok((key, first.before(key, after)?, after))) {
            Ok(pair) => pairs.push(pair),
            Err(why) => findings.push(Finding::unread(&key.0, &key.1, why)),
        }
    }

    // A record that was found stays the next one, but a later look may find one where there was none.
    nexts.retain(|_, next| matches!(next, Ok(Some(_))));
    let start = |place: &Place| place.committed.unwrap_or(0).max(place.span.log_start);
    let starts = pairs.iter().map(|(key, _, after)| ((key.1.clone(), start(after)), (&after.span, start(after))));
    let (keys, places): (Vec<_>, Vec<_>) =
        BTreeMap::from_iter(starts).into_iter().filter(|(key, _)| !nexts.contains_key(key)).unzip();
    nexts.extend(keys.into_iter().zip(brokers.next_records(&places).await));

    for ((group, partition), before, after) in pairs {
        findings.push(match &nexts[&(partition.clone(), start(after))] {
            Ok(next) => Finding::new(group, &before, after.clone(), *next),
            Err(fault) => Finding::unread(group, partition, format!("topic {} cannot be read: {fault}", partition.0)),
        });
    }
    findings.sort_by_cached_key(|found| (found.reason, found.is_fine(), found.group.clone(), found.partition.clone()));
    Answer { findings, problems: second.problems.clone(), notes: Vec::new() }
}

/// Groups come before the logs, so that no offset is ahead of the end that it is held against.
async fn look(brokers: &Brokers, name: Option<&str>) -> Result<Look, Error> {
    let (groups, problems) = groups(brokers, name).await?;
    let memberships = brokers.memberships(&groups).await;
    let partitions = |group: &Group, membership: Option<&Membership>| -> BTreeSet<TopicPartition> {
        let held = membership.iter().flat_map(|membership| &membership.holders).flat_map(BTreeMap::keys);
        held.chain(group.offsets.keys()).cloned().collect()
    };
    let all = groups.iter().zip(&memberships).flat_map(|(group, answer)| partitions(group, answer.as_ref().ok()));
    let topics = BTreeSet::from_iter(all.map(|(topic, _)| topic));
    let plan = brokers.plan(&Vec::from_iter(topics), None, false).await?;
    let spans = BTreeMap::from_iter(plan.spans.iter().map(|span| ((span.topic.clone(), span.partition), span)));

    let held = spans.iter().filter(|(_, span)| span.stable < span.end).map(|(partition, _)| partition);
    let homes = memberships.iter().flatten().filter(|m| !m.pending.is_empty()).flat_map(|m| &m.home);
    let open = brokers.standing(&Vec::from_iter(held.chain(homes).cloned())).await;

    let mut look = Look { problems, ..Look::default() };
    for (group, membership) in groups.iter().zip(&memberships) {
        let membership = membership.as_ref().map_err(|fault| format!("group {:?} cannot be read: {fault}", group.name));
        look.problems.extend(membership.clone().err().filter(|_| group.offsets.is_empty()));
        for partition in partitions(group, membership.clone().ok()) {
            let place = match (membership.clone(), spans.get(&partition)) {
                (Err(why), _) => Err(why),
                _ if !group.complete => Err("not all of the group's offsets could be read".to_owned()),
                (_, None) => Err(unplanned(&plan, &partition)),
                (Ok(membership), Some(span)) => Ok(place(group, membership, &partition, span, &open)),
            };
            look.places.insert((group.name.clone(), partition), place);
        }
    }
    Ok(look)
}

/// The groups of consumers that were asked about, and why some may be missing.
async fn groups(brokers: &Brokers, name: Option<&str>) -> Result<(Vec<Group>, Vec<String>), Error> {
    let topics = Vec::from_iter(brokers.topics().await?.into_iter().map(|topic| topic.name));
    let listed = brokers.groups(&topics).await?;
    let (mut groups, problems) = (listed.groups, Vec::from_iter(listed.problems.iter().map(ToString::to_string)));
    let consumes = |group: &Group| !matches!(group.kind, GroupKind::Share | GroupKind::Other);
    let Some(name) = name else {
        groups.retain(consumes);
        return Ok((groups, problems));
    };
    match groups.iter().find(|group| group.name == name) {
        Some(group) if !consumes(group) => Err(Error::NotConsumers(name.to_owned())),
        Some(group) => Ok((vec![group.clone()], if group.complete { Vec::new() } else { problems })),
        None => {
            let right = [Right::group(Operation::Describe, Name::literal(name))];
            if problems.is_empty() && brokers.check(&right).await != [Access::Denied] {
                let like = text::closest(name, groups.iter().map(|group| group.name.as_str()));
                return Err(Error::NoGroup { name: name.to_owned(), like: like.map(str::to_owned) });
            }
            Ok((Vec::new(), problems))
        }
    }
}

fn place(
    group: &Group,
    membership: &Membership,
    partition: &TopicPartition,
    span: &Span,
    open: &PerPartition<Vec<Standing>>,
) -> Place {
    let open_on = |partition: &TopicPartition| match open.get(partition) {
        None => Ok(Vec::new()),
        Some(answer) => answer.clone().map_err(|fault| format!("topic {}: {fault}", partition.0)),
    };
    let hidden = || Err("grant Read on topic __consumer_offsets".to_owned());
    Place {
        kind: group.kind,
        has_members: group.has_members,
        is_rebalancing: membership.is_rebalancing,
        holder: match &membership.holders {
            Some(holders) => holders.get(partition).cloned().map_or(Holder::Nobody, Holder::Member),
            None => Holder::Untold,
        },
        committed: group.offsets.get(partition).copied(),
        span: span.clone(),
        open: open_on(partition),
        pending: membership.pending.contains(partition).then(|| membership.home.as_ref().map_or_else(hidden, open_on)),
    }
}

fn unplanned(plan: &Plan, (topic, index): &TopicPartition) -> String {
    let mut problems = plan.problems.iter().filter(|problem| problem.topic.as_ref() == Some(topic));
    let problem = problems.find(|problem| problem.partition.is_none_or(|partition| partition == *index));
    problem.map_or_else(|| "the topic has no such partition".to_owned(), ToString::to_string)
}
