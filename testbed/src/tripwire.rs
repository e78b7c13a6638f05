//! Stands between one program and both Postgres and Kafka, and holds it at a chosen request or answer.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use kafka_protocol::messages::ApiKey;

use crate::raw::{framed, read_frame};
use crate::{Database, Kafka, PATIENCE};

/// The text is looked for in SQL, or in the name of a Kafka request. A Produce with a checkpoint is `Checkpoint`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// The server has not got the request.
    Before(&'static str),
    /// The server has acted, and the program has not got the answer.
    After(&'static str),
}

pub struct Tripwire {
    /// The ways through it.
    pub kafka: Kafka,
    pub database: Database,
    armed: Arc<Armed>,
}

type Armed = Mutex<Option<(Point, Sender<Held>)>>;

/// What was caught. To drop it cuts the connection on both sides.
pub struct Held {
    client: Arc<TcpStream>,
    passes: Sender<()>,
}

pub struct Trap(Point, Receiver<Held>);

struct Wire {
    client: Arc<TcpStream>,
    server: TcpStream,
    armed: Weak<Armed>,
    /// For Kafka: each broker's address as its answers give it, and ours for that broker.
    addresses: Arc<Vec<[Vec<u8>; 2]>>,
    /// The request whose answer comes next.
    asked: Mutex<String>,
}

impl Tripwire {
    pub fn start(kafka: &Kafka, database: &Database) -> Tripwire {
        let armed = Arc::new(Armed::default());
        let bind = |server: &str| {
            let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
            (server.to_owned(), listener.local_addr().expect("its address").to_string(), listener)
        };
        let brokers = Vec::from_iter(kafka.bootstrap.split(',').map(bind));
        let on_wire = |address: &String| {
            let (host, port) = address.split_once(':').expect("a port");
            [host.as_bytes(), &port.parse::<i32>().expect("a port").to_be_bytes()].concat()
        };
        let addresses = Arc::new(Vec::from_iter(brokers.iter().map(|(real, ours, _)| [real, ours].map(on_wire))));
        let kafka = kafka.at(&Vec::from_iter(brokers.iter().map(|broker| &*broker.1)).join(","));
        let postgres = bind(&database.address);
        let database = Database { address: postgres.1.clone(), ..database.clone() };
        let servers = brokers.into_iter().map(|broker| (broker, addresses.clone()));
        for ((server, _, listener), addresses) in servers.chain([(postgres, Arc::default())]) {
            let armed = Arc::downgrade(&armed);
            thread::spawn(move || {
                for client in listener.incoming().flatten().take_while(|_| armed.strong_count() > 0) {
                    let Ok(server) = TcpStream::connect(&server) else { continue };
                    let (client, armed, addresses) = (Arc::new(client), armed.clone(), addresses.clone());
                    let wire = Arc::new(Wire { client, server, armed, addresses, asked: Mutex::default() });
                    for (wire, is_request) in [(wire.clone(), true), (wire, false)] {
                        thread::spawn(move || wire.carry(is_request));
                    }
                }
            });
        }
        Tripwire { kafka, database, armed }
    }

    /// Catches the next one.
    pub fn set(&self, point: Point) -> Trap {
        let (sender, receiver) = mpsc::channel();
        *self.armed.lock().expect("no panic") = Some((point, sender));
        Trap(point, receiver)
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        // Each accepting thread wakes, and finds it gone.
        self.armed = Arc::default();
        self.kafka
            .bootstrap
            .split(',')
            .chain([&*self.database.address])
            .for_each(|ours| drop(TcpStream::connect(ours)));
    }
}

impl Trap {
    #[track_caller]
    pub fn wait(self) -> Held {
        self.1.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("nothing came to {:?}", self.0))
    }
}

impl Held {
    /// The program sees its connection lost. What is held can still be passed on.
    pub fn hang_up(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
    }

    pub fn pass(self) {
        let _ = self.passes.send(());
    }
}

impl Wire {
    fn carry(&self, is_request: bool) {
        let (mut from, mut to) = if is_request { (&*self.client, &self.server) } else { (&self.server, &*self.client) };
        let mut carry = || -> io::Result<()> {
            to.set_nodelay(true)?;
            loop {
                let bytes = self.read(&mut from, is_request)?;
                let about = std::mem::take(&mut *self.asked.lock().expect("no panic"));
                let about = if is_request { self.name(&bytes) } else { about };
                self.hold(&about, is_request)?;
                if is_request {
                    *self.asked.lock().expect("no panic") = about;
                }
                to.write_all(&bytes)?;
            }
        };
        let _ = carry();
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Write);
    }

    fn read(&self, from: &mut &TcpStream, is_request: bool) -> io::Result<Vec<u8>> {
        if self.addresses.is_empty() {
            let mut bytes = vec![0; 64 << 10];
            let count = from.read(&mut bytes)?;
            bytes.truncate(count);
            return if count > 0 { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
        }
        let mut frame = framed(&read_frame(from)?);
        for [real, ours] in self.addresses.iter().filter(|_| !is_request) {
            while let Some(at) = frame.windows(real.len()).position(|bytes| bytes == real) {
                frame[at..at + real.len()].copy_from_slice(ours);
            }
        }
        Ok(frame)
    }

    fn name(&self, request: &[u8]) -> String {
        if self.addresses.is_empty() {
            return String::from_utf8_lossy(request).into_owned();
        }
        match ApiKey::try_from(i16::from_be_bytes([request[4], request[5]])).expect("a known request") {
            ApiKey::Produce if request.windows(10).any(|bytes| bytes == b"checkpoint") => "Checkpoint".to_owned(),
            key => format!("{key:?}"),
        }
    }

    fn hold(&self, about: &str, is_request: bool) -> io::Result<()> {
        let is_hit = |(point, _): &mut (Point, _)| match *point {
            Point::Before(text) => is_request && about.contains(text),
            Point::After(text) => !is_request && about.contains(text),
        };
        let trap = self.armed.upgrade().and_then(|armed| armed.lock().expect("no panic").take_if(is_hit));
        let Some((_, caught)) = trap else { return Ok(()) };
        let (passes, passed) = mpsc::channel();
        let _ = caught.send(Held { client: self.client.clone(), passes });
        passed.recv().map_err(io::Error::other)
    }
}
