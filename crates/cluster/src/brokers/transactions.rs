//! DescribeProducers (key 61) and ListTransactions (key 66), which brokers have since 2.8 and 3.0.
//!
//! Every broker is asked for names, since FindCoordinator would create `__transaction_state`.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use futures_util::future::join_all;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse, ListTransactionsRequest};

use super::connection::Call;
use super::fault::Retry;
use super::leaders::{Answers, Target, by_topic};
use super::metadata::Partition;
use super::{Brokers, Fault};
use crate::OpenTransaction;

impl Call for DescribeProducersRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=0;
}

impl Call for ListTransactionsRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=1;
}

impl Brokers {
    /// The producer id and first offset of each transaction that is open now.
    pub(super) async fn open_now(&self, partitions: &[Partition]) -> Answers<Vec<(i64, i64)>> {
        self.ask_leaders(partitions, producers_request, open_producers).await
    }

    /// A name only explains, so a transaction stays unnamed if its coordinator will not say.
    pub(super) async fn name_transactions(&self, open: &mut [OpenTransaction]) {
        if open.is_empty() {
            return;
        }
        let ids: BTreeSet<_> = open.iter().map(|t| t.producer_id.into()).collect();
        let request = ListTransactionsRequest::default().with_producer_id_filters(Vec::from_iter(ids));
        let nodes = self.view().nodes();
        let lists = join_all(nodes.into_iter().map(|node| self.names(node, &request))).await;
        let names: HashMap<_, _> = lists.into_iter().flatten().collect();
        for transaction in open {
            transaction.transactional_id = names.get(&transaction.producer_id).cloned();
        }
    }

    /// Waits only for a coordinator that is loading, not for a broker that is down.
    async fn names(&self, node: i32, request: &ListTransactionsRequest) -> Vec<(i64, String)> {
        let mut retry = Retry::default();
        while let Ok(list) = self.call(node, request).await {
            let fault = Fault::check(list.error_code).err();
            if !retry.pause(&fault).await {
                let listed = list.transaction_states.iter();
                return listed.map(|t| (t.producer_id.0, t.transactional_id.to_string())).collect();
            }
        }
        Vec::new()
    }
}

fn producers_request(targets: &[Target]) -> DescribeProducersRequest {
    let topic = |name, partitions| TopicRequest::default().with_name(name).with_partition_indexes(partitions);
    DescribeProducersRequest::default().with_topics(by_topic(targets, |t| t.0.index, topic))
}

fn open_producers(response: DescribeProducersResponse) -> Answers<Vec<(i64, i64)>> {
    let mut answers = Answers::new();
    for topic in &response.topics {
        for p in &topic.partitions {
            let open = (p.active_producers.iter())
                .map(|producer| (producer.producer_id.0, producer.current_txn_start_offset))
                .filter(|&(_, first_offset)| first_offset >= 0);
            let open = Fault::check(p.error_code).map(|()| open.collect());
            answers.insert(Partition::new(&topic.name, p.partition_index), open);
        }
    }
    answers
}
