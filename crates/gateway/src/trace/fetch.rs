//! Has markers made for an answer to a Fetch, once all of it has been written to the client.

use std::collections::HashMap;
use std::sync::Arc;

use hopline_cluster::raw::CLIENT_ID;
use hopline_runtime::clock_ms;
use kafka_protocol::messages::{FetchRequest, FetchResponse, RequestHeader};
use tokio::sync::Mutex;

use super::mark::Fetched;
use super::unpack::Unpacker;
use super::{Tracer, naming};
use crate::client::Client;
use crate::routes::TopicKey;

const READ_COMMITTED: i8 = 1;

/// One for each client connection. It holds one answer at a time, so a client cannot pile them up.
#[derive(Default)]
pub struct Marking(Arc<Mutex<()>>);

impl Marking {
    /// What to call when `response` has been written.
    pub async fn prepare(
        &self,
        client: &Client,
        header: &RequestHeader,
        request: &FetchRequest,
        response: &FetchResponse,
    ) -> Option<impl FnOnce() + Send + use<>> {
        let tracer = client.shared.tracer.clone()?;
        let client_id = header.client_id.as_deref().unwrap_or_default();
        // Flink numbers its readers.
        if client_id.strip_prefix(CLIENT_ID).is_some_and(|rest| rest.is_empty() || rest.starts_with('-')) {
            return None;
        }
        let partitions = traced(&tracer, client, request, response);
        if partitions.is_empty() {
            return None;
        }
        let service = naming::service(&tracer.config.services, client_id, client.identity.principal.as_deref());
        let held = (self.0.clone().lock_owned().await, tracer.unmarked.clone());
        Some(move || {
            let (time_ms, sink, metrics) = (clock_ms(), tracer.sink.clone(), tracer.metrics.clone());
            let job = move || {
                let mut unpacker = Unpacker::default();
                for fetched in partitions {
                    let unreadable = fetched.mark(&service, &mut unpacker, |headers| sink.push(time_ms, headers));
                    metrics.markers_unreadable.inc_by(unreadable);
                }
                drop(held);
            };
            tokio::spawn(async move { tracer.work(job).await });
        })
    }
}

/// The partitions of traced topics that have records.
fn traced(tracer: &Tracer, client: &Client, request: &FetchRequest, response: &FetchResponse) -> Vec<Fetched> {
    let mut offsets = HashMap::new();
    for topic in &request.topics {
        for asked in &topic.partitions {
            // Of a partition that is named twice, the last is fetched.
            offsets.insert((TopicKey::new(&topic.topic, topic.topic_id), asked.partition), asked.fetch_offset);
        }
    }
    let mut fetched = Vec::new();
    for topic in &response.responses {
        let key = TopicKey::new(&topic.topic, topic.topic_id);
        let name = match &key {
            TopicKey::Name(name) => Some(name.to_string()),
            TopicKey::Id(_) => client.routes().topic(&key).map(|topic| topic.name.to_string()),
        };
        let Some(name) = name.filter(|name| tracer.config.traces(name)) else { continue };
        fetched.extend(topic.partitions.iter().filter(|data| data.error_code == 0).filter_map(|data| {
            let aborted = data.aborted_transactions.iter().flatten();
            let aborted = aborted.filter(|_| request.isolation_level == READ_COMMITTED);
            Some(Fetched {
                records: data.records.clone().filter(|records| !records.is_empty())?,
                fetch_offset: *offsets.get(&(key.clone(), data.partition_index))?,
                topic: name.clone(),
                partition: data.partition_index,
                aborted: aborted.map(|transaction| (transaction.producer_id.0, transaction.first_offset)).collect(),
            })
        }));
    }
    fetched
}
