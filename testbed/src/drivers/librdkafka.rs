//! The commands, on librdkafka.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::command::{Client, Command, Id, Message, Settings};
use crate::{Kafka, PATIENCE};

const POLL: Duration = Duration::from_millis(100);

pub struct Librdkafka {
    kafka: Kafka,
    producers: HashMap<Id, FutureProducer>,
    consumers: HashMap<Id, BaseConsumer>,
}

impl Client for Librdkafka {
    fn call(&mut self, command: &Command) -> Result<Value, String> {
        use RDKafkaErrorCode::{Fenced, InvalidProducerEpoch, ProducerFenced, TopicAlreadyExists};
        self.run(command).map_err(|error| {
            let code = match &error {
                KafkaError::Transaction(error) => Some(error.code()),
                KafkaError::AdminOp(code) => Some(*code),
                error => error.rdkafka_error_code(),
            };
            match code {
                Some(Fenced | ProducerFenced | InvalidProducerEpoch) => "fenced".to_owned(),
                Some(TopicAlreadyExists) => "exists".to_owned(),
                _ => error.to_string(),
            }
        })
    }
}

impl Librdkafka {
    pub fn new(kafka: &Kafka) -> Librdkafka {
        Librdkafka { kafka: kafka.clone(), producers: HashMap::new(), consumers: HashMap::new() }
    }

    fn run(&mut self, command: &Command) -> KafkaResult<Value> {
        let Librdkafka { kafka, producers, consumers } = self;
        let config = |settings: &Settings| kafka.config(&Vec::from_iter(settings.clone()));
        match *command {
            Command::CreateTopic { topic, partitions } => {
                let topic = NewTopic::new(topic, partitions, TopicReplication::Fixed(1));
                let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
                let mut results = block_on(kafka.admin().create_topics([&topic], &options))?;
                results.remove(0).map_err(|(_, code)| KafkaError::AdminOp(code))?;
            }
            Command::Producer { id, ref settings } => {
                producers.insert(id, config(settings).create()?);
                if settings.contains_key("transactional.id") {
                    producers[&id].init_transactions(PATIENCE)?;
                }
            }
            Command::Begin { id } => producers[&id].begin_transaction()?,
            Command::Commit { id } => producers[&id].commit_transaction(PATIENCE)?,
            Command::Abort { id } => producers[&id].abort_transaction(PATIENCE)?,
            Command::Send { id, topic, records } => return send(&producers[&id], topic, records),
            Command::SendOffset { id, consumer, topic, offset } => {
                let group = consumers[&consumer].group_metadata().expect("a group");
                producers[&id].send_offsets_to_transaction(&at(topic, offset), &group, PATIENCE)?;
            }
            Command::Consumer { id, ref settings } => {
                consumers.insert(id, config(settings).set("enable.partition.eof", "true").create()?);
            }
            Command::Read { id, topic } => return read(&consumers[&id], topic),
            Command::Subscribe { id, topic } => consumers[&id].subscribe(&[topic])?,
            Command::Poll { id } => {
                let records = match consumers[&id].poll(POLL) {
                    None | Some(Err(KafkaError::PartitionEOF(_))) => vec![],
                    Some(message) => vec![received(&message?)],
                };
                let held = consumers[&id].assignment()?;
                return Ok(json!([records, Vec::from_iter(held.elements().iter().map(|each| each.partition()))]));
            }
            Command::CommitOffset { id, topic, offset } => {
                consumers[&id].commit(&at(topic, offset), CommitMode::Sync)?
            }
            Command::Committed { id, topic } => {
                return found(consumers[&id].committed_offsets(at(topic, 0), PATIENCE)?);
            }
            Command::OffsetAt { id, topic, timestamp } => {
                return found(consumers[&id].offsets_for_times(at(topic, timestamp), PATIENCE)?);
            }
            Command::Close { id } => drop((producers.remove(&id), consumers.remove(&id))),
            Command::DescribeTransaction { .. } | Command::DescribeGroup { .. } => panic!("only Java describes"),
        }
        Ok(Value::Null)
    }
}

fn at(topic: &str, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(offset)).expect("an offset");
    list
}

fn found(list: TopicPartitionList) -> KafkaResult<Value> {
    let element = &list.elements()[0];
    element.error()?;
    Ok(json!(element.offset().to_raw().filter(|offset| *offset >= 0)))
}

fn send(producer: &FutureProducer, topic: &str, messages: &[Message]) -> KafkaResult<Value> {
    let mut pending = Vec::new();
    for message in messages {
        let add = |headers: OwnedHeaders, (key, value): &(String, Option<String>)| {
            headers.insert(Header { key, value: value.as_ref() })
        };
        let headers = message.headers.iter().fold(OwnedHeaders::new(), add);
        let mut record =
            FutureRecord::to(topic).partition(message.partition).timestamp(message.timestamp).headers(headers);
        (record.key, record.payload) = (message.key.as_ref(), message.value.as_ref());
        pending.push(producer.send_result(record).map_err(|(error, _)| error)?);
    }
    let offset =
        |sent: DeliveryFuture| Ok(block_on(sent).expect("the producer lives").map_err(|(error, _)| error)?.offset);
    pending.into_iter().map(offset).collect()
}

fn read(consumer: &BaseConsumer, topic: &str) -> KafkaResult<Value> {
    let (_, end) = consumer.fetch_watermarks(topic, 0, PATIENCE)?;
    consumer.assign(&at(topic, 0))?;
    let (mut records, start) = (Vec::new(), Instant::now());
    loop {
        match consumer.poll(POLL) {
            None => assert!(start.elapsed() < PATIENCE, "the end of {topic} did not come"),
            Some(Err(KafkaError::PartitionEOF(_))) => return Ok(json!([records, end])),
            Some(message) => records.push(received(&message?)),
        }
    }
}

fn received(message: &BorrowedMessage) -> (i64, Message) {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    let content = Message {
        timestamp: message.timestamp().to_millis().unwrap_or(-1),
        key: text(message.key()),
        value: text(message.payload()),
        headers: headers.map(|header| (header.key.to_owned(), text(header.value))).collect(),
        partition: message.partition(),
    };
    (message.offset(), content)
}
