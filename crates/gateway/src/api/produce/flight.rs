//! One Produce, from the sending of its parts to their merged answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use hopline_cluster::raw::{self, Answer, Connection};
use hopline_wire::{encode_response, produce_request_parts};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ApiKey, ProduceRequest, ProduceResponse, RequestHeader};
use kafka_protocol::protocol::StrBytes;

use super::order::{Partition, Sequence, Ticket};
use super::{Batch, Ordering};
use crate::client::Client;
use crate::error::Refusal;
use crate::frame::{self, Frame, Request};
use crate::routes::{TopicKey, is_misrouted};

/// A partition of the request.
pub struct Item {
    /// The place of its topic in the request.
    pub topic: usize,
    pub partition: Partition,
    pub sequence: Option<Sequence>,
    pub data: PartitionProduceData,
    /// Why it is not sent.
    pub error: Option<i16>,
}

/// What goes to one broker.
pub struct Part {
    pub broker: i32,
    pub connection: Arc<Connection>,
    /// With the places of their items.
    batches: Vec<(usize, Ticket, Batch)>,
}

impl Part {
    pub fn new(broker: i32, connection: Arc<Connection>) -> Part {
        Part { broker, connection, batches: Vec::new() }
    }

    pub fn add(&mut self, place: usize, ticket: Ticket, batch: Batch) {
        self.batches.push((place, ticket, batch));
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }
}

pub(super) struct Flight {
    pub client: Arc<Client>,
    pub ordering: Arc<Ordering>,
    pub header: RequestHeader,
    /// Its topics have no partitions.
    pub body: ProduceRequest,
    pub items: Vec<Item>,
}

/// A broker's answer, with its partitions taken out.
#[derive(Default)]
struct Landed {
    rest: ProduceResponse,
    partitions: HashMap<Partition, PartitionProduceResponse>,
}

impl Flight {
    /// Queues every part at once. The result gives the answer, if one is awaited.
    pub fn send(
        mut self,
        mut parts: Vec<Part>,
        request: Request,
    ) -> Result<impl Future<Output = Result<Option<Frame>, Refusal>> + use<>, Refusal> {
        let mut answers = Vec::new();
        for part in &parts {
            let stamped = part.batches.iter().map(|(place, _, batch)| (*place, batch.stamped.clone()));
            let is_whole = part.batches.len() == self.items.len() && stamped.clone().all(|it| it.1.is_none());
            answers.push(self.queue(part, if is_whole { request.whole() } else { self.encode(stamped)? }));
        }
        self.release(&mut parts);
        Ok(async move {
            let landed = join_all(parts.iter().zip(answers).map(|(part, answer)| self.land(part, answer))).await;
            let response = self.merge(landed.into_iter().collect::<Result<_, _>>()?);
            if self.body.acks != 0 {
                let (version, id) = (self.header.request_api_version, self.header.correlation_id);
                return Ok(Some(encode_response::<ProduceRequest>(&response, version, id)?.into()));
            }
            // As a broker does, so that the client asks for metadata.
            let mut outcomes = response.responses.iter().flat_map(|topic| &topic.partition_responses);
            match outcomes.find_map(|outcome| ResponseError::try_from_code(outcome.error_code)) {
                Some(error) => Err(Refusal::Other(format!("its Produce with acks=0 failed: {error}"))),
                None => Ok(None),
            }
        })
    }

    /// Lets go of the request's frame, so that it is freed once written. Only stamped batches may be sent again.
    fn release(&mut self, parts: &mut [Part]) {
        for (place, _, batch) in parts.iter_mut().flat_map(|part| &mut part.batches) {
            if batch.stamped.is_none() {
                (batch.records, self.items[*place].data.records) = (Bytes::new(), None);
            }
        }
        // Decoded strings are slices of the frame too.
        let copy = |text: &str| StrBytes::from(text.to_owned());
        self.header.client_id = self.header.client_id.as_deref().map(copy);
        self.body.transactional_id = self.body.transactional_id.as_ref().map(|id| copy(id).into());
        for topic in &mut self.body.topic_data {
            topic.name = copy(&topic.name).into();
        }
    }

    /// A request for the items at these places, each with its own records unless others are given.
    fn encode(&self, chosen: impl Iterator<Item = (usize, Option<Bytes>)>) -> Result<raw::Frame, Refusal> {
        let mut body = self.body.clone();
        for (item, records) in chosen.map(|(place, records)| (&self.items[place], records)) {
            let records = records.or_else(|| item.data.records.clone());
            body.topic_data[item.topic].partition_data.push(item.data.clone().with_records(records));
        }
        body.topic_data.retain(|topic| !topic.partition_data.is_empty());
        Ok(raw::Frame::parts(produce_request_parts(&self.header, body)?))
    }

    fn queue(&self, part: &Part, frame: raw::Frame) -> Answer {
        self.client.shared.metrics.upstream_request(ApiKey::Produce as i16);
        match self.body.acks {
            0 => part.connection.send_unanswered(frame),
            _ => part.connection.send(frame, Duration::from_millis(self.body.timeout_ms.max(0) as u64)),
        }
    }

    async fn land(&self, part: &Part, answer: Answer) -> Result<Landed, Refusal> {
        let mut landed = Landed::default();
        self.hear(part, part.batches.iter().map(|(place, ..)| *place), answer, &mut landed).await?;

        let mut again = Vec::new();
        for (place, ticket, batch) in part.batches.iter().filter(|(.., batch)| batch.stamped.is_some()) {
            let partition = &self.items[*place].partition;
            let Some(outcome) = landed.partitions.get_mut(partition) else { continue };
            let is_refused = is_too_large(outcome.error_code);
            if let Some(tracer) = self.client.shared.tracer.as_ref().filter(|_| is_refused || outcome.error_code == 0) {
                tracer.landed(batch, is_refused);
            }
            if !is_refused {
                continue;
            }
            match self.ordering.lock().is_last(partition, *ticket) {
                true => again.push(*place),
                // The original would now be out of order, so the client has to send it again.
                false => *outcome = failed(partition.1, ResponseError::NotLeaderOrFollower.code()),
            }
        }
        if !again.is_empty() {
            let answer = self.queue(part, self.encode(again.iter().map(|place| (*place, None)))?);
            self.hear(part, again.into_iter(), answer, &mut landed).await?;
        }

        let mut order = self.ordering.lock();
        for item in part.batches.iter().map(|(place, ..)| &self.items[*place]) {
            let code = landed.partitions.get(&item.partition).map_or(0, |outcome| outcome.error_code);
            order.land(&item.partition);
            if is_misrouted(code) || code == ResponseError::RequestTimedOut.code() {
                order.fail(&item.partition, item.sequence, Instant::now());
            }
        }
        self.ordering.landed.notify_waiters();
        Ok(landed)
    }

    /// Gives each item at `places` an outcome.
    async fn hear(
        &self,
        part: &Part,
        places: impl Iterator<Item = usize>,
        answer: Answer,
        landed: &mut Landed,
    ) -> Result<(), Refusal> {
        let answer = answer.await.inspect_err(|failure| self.client.failed(part.broker, &failure.fault));
        let unless_told = match &answer {
            Ok(_) if self.body.acks == 0 => 0,
            Err(failure) if !failure.maybe_sent => ResponseError::NotLeaderOrFollower.code(),
            _ => ResponseError::RequestTimedOut.code(),
        };
        let partitions = places.map(|place| self.items[place].partition.clone());
        landed.partitions.extend(partitions.map(|it| (it.clone(), failed(it.1, unless_told))));
        let Some(answer) = answer.ok().filter(|_| self.body.acks != 0) else { return Ok(()) };

        let mut response = frame::read::<ProduceRequest>(answer.slice(4..), self.header.request_api_version)?;
        let routes = self.client.routes();
        response.node_endpoints.iter().for_each(|node| routes.learn_broker(node.node_id.0, &node.host, node.port));
        for topic in &mut response.responses {
            let key = TopicKey::new(&topic.name, topic.topic_id);
            for outcome in topic.partition_responses.drain(..) {
                if outcome.error_code != 0 {
                    let hint = &outcome.current_leader;
                    routes.hint(&key, outcome.index, hint.leader_id.0, hint.leader_epoch);
                    routes.heed(&key, outcome.error_code);
                }
                landed.partitions.insert((key.clone(), outcome.index), outcome);
            }
        }
        absorb(&mut landed.rest, response);
        Ok(())
    }

    /// In the client's order.
    fn merge(&self, landed: Vec<Landed>) -> ProduceResponse {
        let (mut response, mut outcomes) = (ProduceResponse::default(), HashMap::new());
        for Landed { rest, partitions } in landed {
            absorb(&mut response, rest);
            outcomes.extend(partitions);
        }
        let told = response.responses.drain(..).map(|topic| (TopicKey::new(&topic.name, topic.topic_id), topic));
        let mut told = HashMap::<_, _>::from_iter(told);
        response.responses.extend(self.body.topic_data.iter().map(|topic| {
            let untold = || TopicProduceResponse::default().with_name(topic.name.clone()).with_topic_id(topic.topic_id);
            told.remove(&TopicKey::new(&topic.name, topic.topic_id)).unwrap_or_else(untold)
        }));

        // Java dials the nodes that a hint names.
        let view = &self.client.shared.view;
        response.node_endpoints.retain(|_| view.is_mirror());
        response.node_endpoints.sort_by_key(|node| node.node_id);
        response.node_endpoints.dedup_by_key(|node| node.node_id);
        for node in &mut response.node_endpoints {
            (node.host, node.port) = (view.host(node.node_id.0).into(), view.port());
        }
        for item in &self.items {
            let outcome = outcomes.get(&item.partition).filter(|_| item.error.is_none()).cloned();
            let code = item.error.unwrap_or(ResponseError::RequestTimedOut.code());
            let mut outcome = outcome.unwrap_or_else(|| failed(item.partition.1, code));
            if !view.is_mirror() {
                outcome.current_leader = Default::default();
            }
            response.responses[item.topic].partition_responses.push(outcome);
        }
        response
    }
}

fn absorb(whole: &mut ProduceResponse, part: ProduceResponse) {
    whole.throttle_time_ms = whole.throttle_time_ms.max(part.throttle_time_ms);
    whole.responses.extend(part.responses);
    whole.node_endpoints.extend(part.node_endpoints);
    whole.unknown_tagged_fields.extend(part.unknown_tagged_fields);
}

fn failed(partition: i32, error_code: i16) -> PartitionProduceResponse {
    PartitionProduceResponse::default().with_index(partition).with_error_code(error_code).with_base_offset(-1)
}

fn is_too_large(error_code: i16) -> bool {
    [ResponseError::MessageTooLarge, ResponseError::RecordListTooLarge].iter().any(|error| error.code() == error_code)
}
