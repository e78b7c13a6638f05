//! Asks a question about many partitions with one request to each leader.
//!
//! Invariant: every partition asked about gets exactly one answer, if only a fault.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use kafka_protocol::messages::TopicName;

use super::connection::Call;
use super::fault::Retry;
use super::metadata::{Leader, Partition};
use super::{Brokers, Fault};

pub type Answers<T> = BTreeMap<Partition, Result<T, Fault>>;

/// A partition, and who is thought to lead it.
pub type Target = (Partition, Leader);

/// Nests `targets` as requests do, in the order given.
pub fn by_topic<P, T>(
    targets: &[Target],
    mut partition: impl FnMut(&Target) -> P,
    topic: impl Fn(TopicName, Vec<P>) -> T,
) -> Vec<T> {
    targets
        .chunk_by(|a, b| a.0.topic == b.0.topic)
        .map(|run| topic(run[0].0.topic.clone(), run.iter().map(&mut partition).collect()))
        .collect()
}

impl Brokers {
    /// Follows leaders that move, for as long as a fault is worth waiting for.
    pub(super) async fn ask_leaders<R: Call, T>(
        &self,
        partitions: &[Partition],
        request: impl Fn(&[Target]) -> R,
        read: impl Fn(R::Response) -> Answers<T>,
    ) -> Answers<T> {
        let mut answers = self.ask_leaders_once(partitions, &request, &read).await;
        let mut retry = Retry::default();
        loop {
            let (failed, faults): (Vec<_>, Vec<_>) =
                answers.iter().filter_map(|(key, answer)| Some((key.clone(), answer.as_ref().err()?.clone()))).unzip();
            if !retry.pause(&faults).await {
                return answers;
            }
            self.find_leaders(&failed).await;
            answers.extend(self.ask_leaders_once(&failed, &request, &read).await);
        }
    }

    pub(super) async fn ask_leaders_once<R: Call, T>(
        &self,
        partitions: &[Partition],
        request: impl Fn(&[Target]) -> R,
        read: impl Fn(R::Response) -> Answers<T>,
    ) -> Answers<T> {
        let mut answers = Answers::new();
        let mut by_node = BTreeMap::<i32, Vec<Target>>::new();
        for partition in partitions.iter().cloned() {
            match self.view().leader(&partition) {
                Ok(leader) => by_node.entry(leader.node).or_default().push((partition, leader)),
                Err(fault) => drop(answers.insert(partition, Err(fault))),
            }
        }
        let mut calls = Vec::new();
        for (&node, targets) in &by_node {
            let request = request(targets);
            calls.push(async move { self.call(node, &request).await });
        }
        let responses = join_all(calls).await;
        for (targets, response) in by_node.into_values().zip(responses) {
            let mut given = response.map(&read);
            for (partition, _) in targets {
                let answer = match &mut given {
                    Ok(given) => given.remove(&partition).unwrap_or(Err(Fault::Unanswered)),
                    Err(fault) => Err(fault.clone()),
                };
                answers.insert(partition, answer);
            }
        }
        answers
    }
}
