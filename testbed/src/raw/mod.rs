//! Single requests to a cluster of one broker, for what no client would send or show.
//!
//! A topic stands for its partition 0. The calls that give an `i16` give the error code.

mod groups;
mod records;
mod transactions;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
pub use groups::{commit_request, join_request};
use hopline_wire::{decode_response, encode_request, split_response};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::{Request, StrBytes};
pub use records::{FETCH, PRODUCE, data, fetch_request, filled, list_request, plain, produce_request};
pub use transactions::Writer;

use crate::{Kafka, PATIENCE};

/// One connection.
pub struct Raw {
    stream: TcpStream,
    sent: i32,
    client_id: String,
}

impl Raw {
    pub fn connect(kafka: &Kafka) -> Raw {
        let stream = TcpStream::connect(&kafka.bootstrap).expect("a broker");
        stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_nodelay(true)).expect("a socket");
        Raw { stream, sent: 0, client_id: "raw".to_owned() }
    }

    pub fn named(self, client_id: &str) -> Raw {
        Raw { client_id: client_id.to_owned(), ..self }
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.send(request, version);
        self.receive::<R>(version)
    }

    #[track_caller]
    pub fn send<R: Request>(&mut self, request: &R, version: i16) {
        self.sent += 1;
        let frame = encode_request(request, version, self.sent, &self.client_id).expect("a request of that version");
        self.stream.write_all(&frame).expect("an open connection");
    }

    /// Sends a header and message that no encoder would write. Its correlation id must be that of the latest request.
    pub fn send_bytes(&mut self, frame: &[u8]) {
        self.stream.write_all(&framed(frame)).expect("an open connection");
    }

    /// The answer to the latest request.
    #[track_caller]
    pub fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        self.receive_earlier::<R>(version, 0)
    }

    /// The answer to the request after which `later` more were sent.
    #[track_caller]
    pub fn receive_earlier<R: Request>(&mut self, version: i16, later: i32) -> R::Response {
        let what = format!("an answer to API {}, version {version}", R::KEY);
        let (id, body) = split_response::<R>(read_frame(&mut self.stream).expect(&what), version).expect(&what);
        assert_eq!(id, self.sent - later, "the correlation id of {what}");
        decode_response::<R>(body, version).expect(&what)
    }

    /// Passes over the answer to a request before the latest.
    pub fn skip_answer(&mut self) {
        read_frame(&mut self.stream).expect("an answer");
    }

    pub fn is_silent_for(&mut self, time: Duration) -> bool {
        self.stream.set_read_timeout(Some(time)).expect("a socket");
        let silent = self.stream.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        self.stream.set_read_timeout(Some(PATIENCE)).expect("a socket");
        silent
    }

    /// Whether the broker closes the connection on `bytes`, without an answer.
    pub fn is_closed_by(mut self, bytes: &[u8]) -> bool {
        // It may close before it has taken them all.
        let _ = self.stream.write_all(bytes);
        self.stream.read(&mut [0]).map_or_else(|error| error.kind() == io::ErrorKind::ConnectionReset, |size| size == 0)
    }
}

/// A string, as whichever type of name a request wants.
pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// Such as `OffsetOutOfRange`, or `None` for 0.
pub fn error_name(code: i16) -> String {
    ResponseError::try_from_code(code).map_or("None".to_owned(), |error| format!("{error:?}"))
}

/// `body` after its size.
pub fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

pub(crate) fn read_frame(stream: &mut impl Read) -> io::Result<Bytes> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = vec![0; hopline_wire::frame_size(size).map_err(io::Error::other)?];
    stream.read_exact(&mut frame)?;
    Ok(frame.into())
}
