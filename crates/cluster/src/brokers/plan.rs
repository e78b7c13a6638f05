//! ListOffsets (key 2) and DescribeLogDirs (key 35): where a scan starts and ends, and its size.

use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    DescribeLogDirsRequest, DescribeLogDirsResponse, ListOffsetsRequest, ListOffsetsResponse, TopicName,
};

use super::connection::Call;
use super::fault::Retry;
use super::fetch::Isolation;
use super::leaders::{Answers, Target, by_topic};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Fault};
use crate::problem::Problems;
use crate::{Error, Plan, Problem, Span};

/// Assumed where brokers will not tell a log's size. It errs high for compressed events, so that
/// a user is asked too soon and not too late.
const BYTES_PER_OFFSET: u64 = 1024;

impl Call for ListOffsetsRequest {
    /// Version 2 brought the isolation level.
    const SPOKEN: RangeInclusive<i16> = 2..=9;
}

impl Call for DescribeLogDirsRequest {
    const SPOKEN: RangeInclusive<i16> = 1..=4;
}

#[derive(Clone, Copy)]
pub enum Position {
    LogStart,
    Stable,
    End,
    /// The first record that is not older, or -1 if there is none.
    Time(i64),
}

impl Brokers {
    pub async fn plan(&self, topics: &[String], since: Option<i64>, sized: bool) -> Result<Plan, Error> {
        let mut problems = Problems::default();
        let mut partitions = self.partitions(topics, &mut problems).await?;

        // In this order, a transaction that had ended by `Stable` has its marker below `End`.
        let mut bounds = Vec::new();
        for position in [Position::LogStart, Position::Stable, Position::End] {
            let offsets = self.list_offsets(&partitions, position).await;
            partitions.retain(|p| match &offsets[p] {
                Ok(_) => true,
                Err(fault) => {
                    let message = format!("left out, because {fault}");
                    problems.push(Problem::on_partition(&p.topic, p.index, message));
                    false
                }
            });
            bounds.push(offsets);
        }
        let firsts = match since {
            Some(time) => self.list_offsets(&partitions, Position::Time(time)).await,
            None => Answers::new(),
        };
        let sizes = self.ask_leaders_once(if sized { &partitions } else { &[] }, sizes_request, sizes).await;

        let mut plan = Plan::default();
        for p in &partitions {
            let [log_start, stable, end] = [0, 1, 2].map(|i| *bounds[i][p].as_ref().unwrap_or(&0));
            let first = match firsts.get(p) {
                None => log_start,
                Some(Ok(..0)) => end,
                Some(Ok(offset)) => *offset,
                Some(Err(fault)) => {
                    let message = format!("read from its start: a search by time failed, as {fault}");
                    problems.push(Problem::on_partition(&p.topic, p.index, message));
                    log_start
                }
            };
            let span = Span::new((&p.topic, p.index), log_start..end, first, stable);
            plan.estimated_bytes = plan.estimated_bytes.saturating_add(match sizes.get(p) {
                Some(Ok(bytes)) => span.share_of(*bytes),
                _ => span.end.abs_diff(span.start).saturating_mul(BYTES_PER_OFFSET),
            });
            plan.spans.push(span);
        }
        plan.problems = problems.finish();
        Ok(plan)
    }

    async fn partitions(&self, topics: &[String], problems: &mut Problems) -> Result<Vec<Partition>, Error> {
        let names: Vec<_> = topics.iter().map(|name| topic_name(name)).collect();
        let mut retry = Retry::default();
        loop {
            self.refresh(Some(&names)).await.map_err(Error::Metadata)?;
            let (mut partitions, mut failed, mut faults) = (Vec::new(), Vec::new(), Vec::new());
            for name in &names {
                match self.view().leaders(name) {
                    Ok(found) => partitions.extend(found.keys().map(|&i| Partition::new(name, i))),
                    Err(fault) => {
                        failed.push(Problem::on_topic(name, format!("left out, because {fault}")));
                        faults.push(fault);
                    }
                }
            }
            if !retry.pause(&faults).await {
                failed.into_iter().for_each(|problem| problems.push(problem));
                return Ok(partitions);
            }
        }
    }

    pub(super) async fn list_offsets(&self, of: &[Partition], position: Position) -> Answers<i64> {
        self.ask_leaders(of, |targets| offsets_request(targets, position), offsets).await
    }
}

fn offsets_request(targets: &[Target], position: Position) -> ListOffsetsRequest {
    let (timestamp, isolation) = match position {
        Position::LogStart => (-2, Isolation::Uncommitted),
        Position::Stable => (-1, Isolation::Committed),
        Position::End => (-1, Isolation::Uncommitted),
        // A committed search would stop at the stable offset, and negative times are the codes above.
        Position::Time(time) => (time.max(0), Isolation::Uncommitted),
    };
    request_at(targets, timestamp, isolation)
}

pub(super) fn request_at(targets: &[Target], timestamp: i64, isolation: Isolation) -> ListOffsetsRequest {
    let partition = |(partition, leader): &Target| {
        ListOffsetsPartition::default()
            .with_partition_index(partition.index)
            .with_current_leader_epoch(leader.epoch)
            .with_timestamp(timestamp)
    };
    let topic = |name, partitions| ListOffsetsTopic::default().with_name(name).with_partitions(partitions);
    ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_isolation_level(isolation as i8)
        .with_topics(by_topic(targets, partition, topic))
}

pub(super) fn offsets(response: ListOffsetsResponse) -> Answers<i64> {
    let mut answers = Answers::new();
    for topic in &response.topics {
        for p in &topic.partitions {
            let offset = Fault::check(p.error_code).map(|()| p.offset);
            answers.insert(Partition::new(&topic.name, p.partition_index), offset);
        }
    }
    answers
}

fn sizes_request(targets: &[Target]) -> DescribeLogDirsRequest {
    let topic =
        |name: TopicName, partitions| DescribableLogDirTopic::default().with_topic(name).with_partitions(partitions);
    DescribeLogDirsRequest::default().with_topics(Some(by_topic(targets, |t| t.0.index, topic)))
}

/// A refusal has no results, so every partition is left unanswered.
fn sizes(response: DescribeLogDirsResponse) -> Answers<u64> {
    let mut answers = Answers::new();
    for topic in response.results.iter().flat_map(|dir| &dir.topics) {
        for p in topic.partitions.iter().filter(|p| !p.is_future_key) {
            let bytes = u64::try_from(p.partition_size).map_err(|_| Fault::Unanswered);
            answers.insert(Partition::new(&topic.name, p.partition_index), bytes);
        }
    }
    answers
}
