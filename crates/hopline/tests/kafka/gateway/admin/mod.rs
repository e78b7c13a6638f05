//! The calls that the gateway only routes: groups, transactions, offsets and administration.

mod brokers;
mod every_call;
mod split;
mod tools;
mod versions;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::RangeInclusive;

use hopline_wire::{Schema, Value};
use kafka_protocol::messages::ApiVersionsRequest;
use testbed::raw::{Raw, error_name, framed};
use testbed::{Kafka, PATIENCE};

/// A request by the schema table, which has versions that `kafka-protocol` lacks.
#[derive(Clone)]
struct Call {
    key: i16,
    version: i16,
    body: Value,
}

impl Call {
    fn new(key: i16, version: i16) -> Call {
        Call { key, version, body: Schema::request(key).unwrap().blank(version, &[]) }
    }

    fn with(mut self, field: &str, value: impl Into<Value>) -> Call {
        self.body.set(field, value);
        self
    }

    fn name(&self) -> String {
        format!("{} v{}", Schema::request(self.key).unwrap().name(), self.version)
    }

    #[track_caller]
    fn to(&self, kafka: &Kafka) -> Value {
        self.try_to(kafka).unwrap_or_else(|| panic!("{} closed the connection: {:?}", self.name(), self.body))
    }

    /// The answer, unless the connection is closed instead.
    fn try_to(&self, kafka: &Kafka) -> Option<Value> {
        let (request, response) = (Schema::request(self.key).unwrap(), Schema::response(self.key).unwrap());
        let mut frame = [&self.key.to_be_bytes()[..], &self.version.to_be_bytes(), &[0, 0, 0, 7, 0, 1, b'c']].concat();
        if request.split_frame(self.version, frame.clone().into()).is_err() {
            // A flexible header ends with its tags.
            frame.push(0);
        }
        let name = self.name();
        request.encode(self.version, &self.body, &mut frame).expect(&name);
        let (header, body) = response.split_frame(self.version, exchange(kafka, &frame)?.into()).expect(&name);
        assert_eq!(header[..4], [0, 0, 0, 7], "the correlation id of {}", self.name());
        Some(response.decode(self.version, &body).expect(&name))
    }
}

fn exchange(kafka: &Kafka, frame: &[u8]) -> Option<Vec<u8>> {
    let (mut stream, mut size) = (TcpStream::connect(&kafka.bootstrap).unwrap(), [0; 4]);
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&framed(frame)).unwrap();
    if let Err(error) = stream.read_exact(&mut size) {
        assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "neither an answer nor a close");
        return None;
    }
    let mut answer = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut answer).unwrap();
    Some(answer)
}

fn advertised(kafka: &Kafka) -> BTreeMap<i16, RangeInclusive<i16>> {
    let answer = Raw::connect(kafka).call(&ApiVersionsRequest::default(), 0);
    answer.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect()
}

/// The value of each field called `name`, at any depth. A list gives its items.
fn all<'v>(value: &'v Value, name: &str) -> Vec<&'v Value> {
    let Value::Struct(fields) = value else { return value.items().iter().flat_map(|item| all(item, name)).collect() };
    let found = fields.iter().flat_map(|(own, value)| match value {
        _ if *own != name => all(value, name),
        Value::List(items) => items.iter().collect(),
        _ => vec![value],
    });
    found.collect()
}

fn numbers(value: &Value, name: &str) -> Vec<i64> {
    all(value, name).into_iter().map(|each| each.int().unwrap()).collect()
}

fn texts(value: &Value, name: &str) -> Vec<String> {
    all(value, name).into_iter().filter_map(Value::text).collect()
}

fn errors(answer: &Value) -> Vec<String> {
    let codes = [numbers(answer, "ErrorCode"), numbers(answer, "PartitionErrorCode")].concat();
    codes.into_iter().map(|code| error_name(code as i16)).collect()
}

fn names(names: &[String]) -> Value {
    names.iter().map(String::as_str).collect()
}
