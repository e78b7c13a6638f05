//! A transactional producer of whole batches, for a caller that must know how each transaction ended.
//!
//! Invariant: EndTxn and AddPartitionsToTxn are sent again only after an answer. One that got none may still arrive,
//! and end or widen a later transaction. So after any error the producer must be dropped: the next one's epoch makes
//! such a request void.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError::{ConcurrentTransactions, OperationNotAttempted};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest, TransactionalId,
};
use tokio::time::{Instant, sleep};

use super::connection::Call;
use super::fault::{FAILOVER_TIME, Retry};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Fault, Outgoing};

const TRANSACTION: i8 = 1;

impl Call for FindCoordinatorRequest {
    const SPOKEN: RangeInclusive<i16> = 1..=3;
}

impl Call for AddPartitionsToTxnRequest {
    /// Later ones are for brokers.
    const SPOKEN: RangeInclusive<i16> = 0..=3;
}

impl Call for EndTxnRequest {
    /// Version 5 belongs to the newer transaction protocol.
    const SPOKEN: RangeInclusive<i16> = 0..=3;
}

pub struct Transactor {
    brokers: Arc<Brokers>,
    name: TransactionalId,
    timeout_ms: i32,
    coordinator: Option<i32>,
    id: i64,
    epoch: i16,
    sequences: BTreeMap<Partition, i32>,
}

impl Transactor {
    /// Once this returns, the outcome of every earlier producer of that name is final, and all its markers are written.
    pub async fn fence(brokers: Arc<Brokers>, name: &str, timeout: Duration) -> Result<Transactor, Fault> {
        let (name, timeout_ms) = (TransactionalId(name.to_owned().into()), timeout.as_millis() as i32);
        let sequences = BTreeMap::new();
        let mut new = Transactor { brokers, name, timeout_ms, coordinator: None, id: -1, epoch: -1, sequences };
        new.renew().await.map(|()| new)
    }

    /// Opens a transaction on these partitions. If a topic may not be written, it is named and nothing is opened.
    pub async fn begin<'a>(
        &mut self,
        partitions: impl IntoIterator<Item = (&'a str, i32)>,
    ) -> Result<Result<(), (String, Fault)>, Fault> {
        let mut topics = BTreeMap::<&str, Vec<i32>>::new();
        partitions.into_iter().for_each(|(topic, index)| topics.entry(topic).or_default().push(index));
        let topic = |(name, partitions)| {
            AddPartitionsToTxnTopic::default().with_name(topic_name(name)).with_partitions(partitions)
        };
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.name.clone())
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(topics.into_iter().map(topic).collect());
        self.ask(&request, |answer| {
            for topic in &answer.results_by_topic_v3_and_below {
                for partition in &topic.results_by_partition {
                    match Fault::check(partition.partition_error_code) {
                        Ok(()) | Err(Fault::Kafka(OperationNotAttempted)) => {}
                        Err(fault) if fault.concerns_topic() => return Ok(Err((topic.name.to_string(), fault))),
                        Err(fault) => return Err(fault),
                    }
                }
            }
            Ok(Ok(()))
        })
        .await
    }

    /// As [`Brokers::write`], but no batch is written twice.
    pub async fn write(&mut self, batches: Vec<Outgoing<'_>>) -> Vec<Result<i64, Fault>> {
        let mut numbered = Vec::new();
        for Outgoing { topic, partition, batch } in batches {
            let sequence = self.sequences.entry(Partition::new(&topic_name(topic), partition)).or_default();
            let batch = batch.transactional(self.id, self.epoch).producer(self.id, self.epoch, *sequence);
            *sequence = sequence.wrapping_add(batch.record_count()) & i32::MAX;
            numbered.push(Outgoing { topic, partition, batch });
        }
        self.brokers.produce(numbered, Some(&self.name)).await
    }

    pub async fn commit(&mut self) -> Result<(), Fault> {
        self.end(true).await
    }

    /// Also takes a new epoch, since a refused batch leaves it open which sequence its partition expects.
    pub async fn abort(&mut self) -> Result<(), Fault> {
        self.end(false).await?;
        self.renew().await
    }

    async fn end(&mut self, commits: bool) -> Result<(), Fault> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.name.clone())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(commits);
        self.ask(&request, |answer| Fault::check(answer.error_code)).await
    }

    /// With an id in hand, this fails if another producer has taken the name meanwhile.
    async fn renew(&mut self) -> Result<(), Fault> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.name.clone()))
            .with_transaction_timeout_ms(self.timeout_ms)
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch);
        let given = self.ask(&request, |answer| Fault::check(answer.error_code).map(|()| answer)).await?;
        (self.id, self.epoch) = (given.producer_id.0, given.producer_epoch);
        self.sequences.clear();
        Ok(())
    }

    /// Asks the coordinator, and again for as long as it answers that it is busy or has moved.
    async fn ask<R: Call, T>(
        &mut self,
        request: &R,
        read: impl Fn(R::Response) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (mut retry, start) = (Retry::default(), Instant::now());
        loop {
            let node = self.coordinator().await?;
            match read(self.brokers.call(node, request).await?) {
                // The last transaction's markers are still being written, which mostly takes a millisecond or two.
                Err(Fault::Kafka(ConcurrentTransactions)) if start.elapsed() < FAILOVER_TIME => {
                    sleep((start.elapsed() / 8).min(Duration::from_millis(100))).await;
                }
                Err(fault) if retry.pause([&fault]).await => self.coordinator = None,
                result => return result,
            }
        }
    }

    async fn coordinator(&mut self) -> Result<i32, Fault> {
        let request = FindCoordinatorRequest::default().with_key(self.name.0.clone()).with_key_type(TRANSACTION);
        let mut retry = Retry::default();
        loop {
            if let Some(node) = self.coordinator {
                return Ok(node);
            }
            self.brokers.refresh(Some(&[])).await?;
            let informant = *self.brokers.informant_first().first().ok_or(Fault::Unanswered)?;
            let answer = self.brokers.call(informant, &request).await?;
            match Fault::check(answer.error_code) {
                Err(fault) if retry.pause([&fault]).await => {}
                result => self.coordinator = Some(result.map(|()| answer.node_id.0)?),
            }
        }
    }
}
