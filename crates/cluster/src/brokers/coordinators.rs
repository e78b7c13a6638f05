//! ListTransactions (key 66), DescribeTransactions (key 65) and InitProducerId (key 22).
//!
//! Every broker is asked, since FindCoordinator would create `__transaction_state`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::future::join_all;
use hopline_segment::internal::TRANSACTIONS_TOPIC;
use kafka_protocol::ResponseError::{ConcurrentTransactions, NotCoordinator, TransactionalIdNotFound};
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    DescribeTransactionsRequest, InitProducerIdRequest, ListTransactionsRequest, TransactionalId,
};
use tokio::time::{Instant, sleep};

use super::connection::Call;
use super::fault::{FAILOVER_TIME, Retry};
use super::metadata::topic_name;
use super::{Brokers, Fault};
use crate::access::{Access, Name, Operation, Right};
use crate::{ListedTransaction, Transaction, TransactionFilter, TransactionList};

const IDS_PER_REQUEST: usize = 1000;
const DURATION_FILTER_SINCE: i16 = 1;
const PATTERN_FILTER_SINCE: i16 = 2;
/// InitProducerId must give one, though no transaction follows.
const FENCE_TIMEOUT_MS: i32 = 30_000;
const FENCE_PAUSE: Duration = Duration::from_millis(100);

impl Call for ListTransactionsRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=2;
}

impl Call for InitProducerIdRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=4;
}

/// `None` from a coordinator that does not know the id.
pub(super) type Described = BTreeMap<String, Result<Option<Transaction>, Fault>>;

impl Brokers {
    /// Waits for a coordinator that is loading, but not for a broker that is down.
    pub async fn list_transactions(&self, filter: &TransactionFilter) -> TransactionList {
        let nodes = self.view().nodes();
        let lists = join_all(nodes.iter().map(|&node| self.list_at(node, filter))).await;
        let mut all = TransactionList::default();
        for (node, list) in nodes.into_iter().zip(lists) {
            match list {
                Ok(list) => all.transactions.extend(list),
                Err(fault) => all.faults.push((node, fault)),
            }
        }
        all
    }

    async fn list_at(&self, node: i32, filter: &TransactionFilter) -> Result<Vec<ListedTransaction>, Fault> {
        let version = self.connection(node).await?.version::<ListTransactionsRequest>()?;
        if filter.duration_ms.is_some() && version < DURATION_FILTER_SINCE {
            return Err(Fault::TooOld("a filter by duration", "3.8"));
        }
        if filter.id_pattern.is_some() && version < PATTERN_FILTER_SINCE {
            return Err(Fault::TooOld("a filter by pattern", "4.1"));
        }
        let request = ListTransactionsRequest::default()
            .with_producer_id_filters(filter.producer_ids.iter().map(|&id| id.into()).collect())
            .with_duration_filter(filter.duration_ms.unwrap_or(-1))
            .with_transactional_id_pattern(filter.id_pattern.clone().map(Into::into));
        let mut retry = Retry::default();
        loop {
            let list = self.call(node, &request).await?;
            match Fault::check(list.error_code) {
                Err(fault) if retry.pause([&fault]).await => continue,
                result => result?,
            }
            let listed = list.transaction_states.iter().map(|listed| ListedTransaction {
                transactional_id: listed.transactional_id.to_string(),
                coordinator: node,
                producer_id: listed.producer_id.0,
                state: listed.transaction_state.to_string(),
            });
            return Ok(listed.collect());
        }
    }

    /// An answer for each id, which is `None` if the id is not known.
    pub async fn describe_transactions(&self, ids: &[String]) -> BTreeMap<String, Result<Option<Transaction>, Fault>> {
        let found = self.find_transactions(ids).await;
        found.into_iter().map(|(id, (_, answer))| (id, answer)).collect()
    }

    /// The answers, each with the broker that gave it.
    async fn find_transactions(&self, ids: &[String]) -> BTreeMap<String, (i32, Result<Option<Transaction>, Fault>)> {
        let rank = |answer: &Result<Option<Transaction>, Fault>| match answer {
            Err(Fault::Kafka(NotCoordinator)) => 0,
            Err(Fault::Kafka(_)) => 2,
            Err(_) => 1,
            Ok(_) => 3,
        };
        let mut retry = Retry::default();
        loop {
            let nodes = self.view().nodes();
            let answers = join_all(nodes.iter().map(|&node| self.describe_at(node, ids))).await;
            let mut best = BTreeMap::<String, (i32, _)>::new();
            for (node, answers) in nodes.into_iter().zip(answers) {
                for (id, answer) in answers {
                    if best.get(&id).is_none_or(|(_, held)| rank(held) < rank(&answer)) {
                        best.insert(id, (node, answer));
                    }
                }
            }
            if best.values().any(|(_, answer)| rank(answer) == 0) && self.has_no_state_topic().await {
                let unclaimed = best.values_mut().filter(|(_, answer)| rank(answer) == 0);
                unclaimed.for_each(|answer| *answer = (-1, Ok(None)));
            }
            let faults: Vec<_> = best.values().filter_map(|(_, answer)| answer.clone().err()).collect();
            if !retry.pause(&faults).await {
                return best;
            }
            self.refresh(Some(&[])).await.ok();
        }
    }

    async fn has_no_state_topic(&self) -> bool {
        // Old brokers create an internal topic that is asked about by name.
        let is_unlisted =
            self.refresh(None).await.is_ok() && self.view().leaders(&topic_name(TRANSACTIONS_TOPIC)).is_err();
        let like_it = [Right::topic(Operation::Describe, Name::prefixed(TRANSACTIONS_TOPIC))];
        is_unlisted && self.check(&like_it).await == [Access::Allowed]
    }

    pub(super) async fn describe_at(&self, node: i32, ids: &[String]) -> Described {
        let mut answers = Described::new();
        for ids in ids.chunks(IDS_PER_REQUEST) {
            let asked = ids.iter().map(|id| TransactionalId(id.clone().into())).collect();
            let response = self.call(node, &DescribeTransactionsRequest::default().with_transactional_ids(asked)).await;
            let missing = response.as_ref().err().cloned().unwrap_or(Fault::Unanswered);
            answers.extend(ids.iter().map(|id| (id.clone(), Err(missing.clone()))));
            for state in response.iter().flat_map(|response| &response.transaction_states) {
                if let Some(answer) = answers.get_mut(state.transactional_id.as_str()) {
                    *answer = described(node, state);
                }
            }
        }
        answers
    }

    /// Raises the id's epoch, as a new producer would, so that its coordinator aborts what it has open.
    pub async fn fence_producer(&self, transactional_id: &str) -> Result<(), Fault> {
        let ids = [transactional_id.to_owned()];
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(TransactionalId(ids[0].clone().into())))
            .with_transaction_timeout_ms(FENCE_TIMEOUT_MS);
        let (mut retry, started) = (Retry::default(), Instant::now());
        loop {
            let (node, answer) = self.find_transactions(&ids).await.into_values().next().ok_or(Fault::Unanswered)?;
            if answer?.is_none() && node < 0 {
                // No producer has ever had an id here.
                return Ok(());
            }
            match self.call(node, &request).await.and_then(|response| Fault::check(response.error_code)) {
                // The abort that this began is not complete yet.
                Err(Fault::Kafka(ConcurrentTransactions)) if started.elapsed() < FAILOVER_TIME => {
                    sleep(FENCE_PAUSE).await;
                }
                Err(fault) if started.elapsed() < FAILOVER_TIME && retry.pause([&fault]).await => {}
                result => return result,
            }
        }
    }
}

fn described(coordinator: i32, state: &TransactionState) -> Result<Option<Transaction>, Fault> {
    if state.error_code == TransactionalIdNotFound.code() {
        return Ok(None);
    }
    Fault::check(state.error_code)?;
    let partitions = state.topics.iter().flat_map(|t| t.partitions.iter().map(|&index| (t.topic.to_string(), index)));
    Ok(Some(Transaction {
        transactional_id: state.transactional_id.to_string(),
        coordinator,
        producer_id: state.producer_id.0,
        producer_epoch: state.producer_epoch.into(),
        state: state.transaction_state.to_string(),
        timeout_ms: state.transaction_timeout_ms,
        start_ms: Some(state.transaction_start_time_ms).filter(|&ms| ms >= 0),
        partitions: partitions.collect(),
    }))
}
