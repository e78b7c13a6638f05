//! Stands between a producer and its broker, and loses the answer to the first batch that is written.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hopline_wire::{RequestFrame, decode_response, encode_response, split_response};
use kafka_protocol::messages::{MetadataRequest, ProduceRequest};
use kafka_protocol::protocol::Request;

use crate::raw::{framed, read_frame};

pub struct Proxy(Arc<Shared>);

struct Shared {
    address: SocketAddr,
    broker: String,
    written: Mutex<Vec<(Bytes, i64)>>,
    closed: AtomicBool,
}

impl Proxy {
    pub fn start(broker: &str) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("its address");
        let shared = Shared { address, broker: broker.to_owned(), written: Mutex::default(), closed: false.into() };
        let proxy = Proxy(Arc::new(shared));
        let shared = proxy.0.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(Ordering::SeqCst)) {
                let shared = shared.clone();
                std::thread::spawn(move || shared.relay(client));
            }
        });
        proxy
    }

    pub fn address(&self) -> String {
        self.0.address.to_string()
    }

    /// Each batch that the broker accepted, with the offset in its answer.
    pub fn written(&self) -> Vec<(Bytes, i64)> {
        self.0.written.lock().expect("no panic").clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.0.address);
    }
}

impl Shared {
    fn relay(&self, mut client: TcpStream) -> io::Result<()> {
        let mut broker = TcpStream::connect(&self.broker)?;
        loop {
            let request = read_frame(&mut client)?;
            broker.write_all(&framed(&request))?;
            let answer = read_frame(&mut broker)?;
            let request = RequestFrame::new(request).expect("a request");
            let mut frame = framed(&answer);
            if request.api_key() == MetadataRequest::KEY {
                // Or the client would go to the broker's own address from here on.
                let mut metadata = decode::<MetadataRequest>(&request, answer);
                metadata.brokers.iter_mut().for_each(|broker| broker.port = self.address.port().into());
                let encoded =
                    encode_response::<MetadataRequest>(&metadata, request.version(), request.correlation_id());
                frame = encoded.expect("Metadata").to_vec();
            } else if request.api_key() == ProduceRequest::KEY {
                let (_, produce) = request.decode::<ProduceRequest>().expect("Produce");
                let result = &decode::<ProduceRequest>(&request, answer).responses[0].partition_responses[0];
                if result.error_code == 0 {
                    let batch = produce.topic_data[0].partition_data[0].records.clone().expect("a batch");
                    let mut written = self.written.lock().expect("no panic");
                    written.push((batch, result.base_offset));
                    if written.len() == 1 {
                        return Ok(());
                    }
                }
            }
            client.write_all(&frame)?;
        }
    }
}

fn decode<R: Request>(request: &RequestFrame, answer: Bytes) -> R::Response {
    let (_, body) = split_response::<R>(answer, request.version()).expect("a header");
    decode_response::<R>(body, request.version()).expect("an answer")
}
