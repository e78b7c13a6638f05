//! OTLP over HTTP: the fields of its Protobuf messages that are used, and what each answer means.

use std::collections::BTreeMap;
use std::time::Duration;

use hopline_journey::span::{self, Attribute, Operation};
use hopline_runtime::http::Answer;
use hopline_runtime::text;
use prost::{Message, Oneof};

pub const PATH: &str = "/v1/traces";
pub const CONTENT_TYPE: &str = "application/x-protobuf";
/// Of a receiver's own words.
const QUOTED_CHARS_MAX: usize = 200;
const WRONG_URL: &str = "; --otlp takes the base URL of OTLP/HTTP, mostly on port 4318";
const SAMPLED: u32 = 1;

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All but the `rejected`, which must not be sent again.
    Taken {
        rejected: u64,
        why: String,
    },
    TryAgain {
        why: String,
        after: Option<Duration>,
    },
    TooLarge,
    Refused(String),
}

impl Outcome {
    pub fn of(answer: Result<Answer, String>) -> Outcome {
        let Answer { status, body, retry_after } = match answer {
            Ok(answer) => answer,
            Err(why) => return Outcome::TryAgain { why, after: None },
        };
        let quoted = |words: &str| text::escape(&String::from_iter(words.chars().take(QUOTED_CHARS_MAX))).to_string();
        let refused = |remedy: &str| Outcome::Refused(format!("HTTP {status}{remedy}"));
        match status {
            // A user interface may answer so to any path.
            200..300 if body.starts_with(b"<") => refused(&format!(" with a web page{WRONG_URL}")),
            200..300 => {
                let partial = Response::decode(body.as_slice()).ok().and_then(|response| response.partial_success);
                let PartialSuccess { rejected_spans, error_message } = partial.unwrap_or_default();
                Outcome::Taken { rejected: rejected_spans.try_into().unwrap_or(0), why: quoted(&error_message) }
            }
            429 | 502..=504 => Outcome::TryAgain { why: format!("HTTP {status}"), after: retry_after },
            413 => Outcome::TooLarge,
            // What it says here may quote the token.
            401 | 403 => refused("; give its token in OTEL_EXPORTER_OTLP_HEADERS"),
            300..=399 | 404 | 405 | 415 => refused(WRONG_URL),
            _ => match Status::decode(body.as_slice()).unwrap_or_default().message {
                message if message.is_empty() => refused(""),
                message => refused(&format!(", {}", quoted(&message))),
            },
        }
    }
}

/// The body of a request.
pub fn request(spans: &[span::Span]) -> Vec<u8> {
    let mut by_service = BTreeMap::<&str, Vec<Span>>::new();
    spans.iter().for_each(|span| by_service.entry(&span.service).or_default().push(Span::new(span)));
    let resource_spans = by_service.into_iter().map(|(service, spans)| {
        let scope = Scope { name: "hopline".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() };
        ResourceSpans {
            resource: Some(Resource { attributes: vec![KeyValue::text("service.name", service)] }),
            scope_spans: vec![ScopeSpans { scope: Some(scope), spans }],
        }
    });
    Request { resource_spans: resource_spans.collect() }.encode_to_vec()
}

impl Span {
    fn new(span: &span::Span) -> Span {
        let nanoseconds = |ms: i64| u64::try_from(ms).unwrap_or(0).saturating_mul(1_000_000);
        let link = |link: &span::Link| Link {
            trace_id: link.trace_id.to_vec(),
            span_id: link.span_id.to_vec(),
            attributes: vec![KeyValue::text("hopline.relation", link.relation)],
        };
        Span {
            trace_id: span.trace_id.to_vec(),
            span_id: span.span_id.to_vec(),
            parent_span_id: span.parent_id.map(Vec::from).unwrap_or_default(),
            name: span.name.clone(),
            kind: match span.operation {
                Operation::Receive => 3,
                Operation::Send => 4,
                Operation::Process => 5,
            },
            start_time_unix_nano: nanoseconds(span.start_ms),
            end_time_unix_nano: nanoseconds(span.end_ms),
            attributes: span.attributes.iter().map(|(key, value)| KeyValue::new(key, value.clone())).collect(),
            links: span.links.iter().map(link).collect(),
            flags: SAMPLED,
        }
    }
}

impl KeyValue {
    fn new(key: &str, attribute: Attribute) -> KeyValue {
        let value = match attribute {
            Attribute::Text(text) => Scalar::Text(text),
            Attribute::Flag(flag) => Scalar::Bool(flag),
            Attribute::Number(number) => Scalar::Int(number),
        };
        KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }) }
    }

    fn text(key: &str, text: &str) -> KeyValue {
        KeyValue::new(key, Attribute::Text(text.to_owned()))
    }
}

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, optional, tag = "1")]
    scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
struct Span {
    #[prost(bytes = "vec", tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    /// 3 is a client, 4 a producer, and 5 a consumer.
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(fixed64, tag = "7")]
    start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<KeyValue>,
    #[prost(message, repeated, tag = "13")]
    links: Vec<Link>,
    #[prost(fixed32, tag = "16")]
    flags: u32,
}

#[derive(Message)]
struct Link {
    #[prost(bytes = "vec", tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    span_id: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    #[prost(oneof = "Scalar", tags = "1, 2, 3")]
    value: Option<Scalar>,
}

#[derive(Oneof)]
enum Scalar {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(int64, tag = "3")]
    Int(i64),
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_spans: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

/// The body of an error.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}
