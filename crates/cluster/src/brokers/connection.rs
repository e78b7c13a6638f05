//! One connection to one broker. It carries frames of any API and version, several at a time.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use hopline_wire::{decode_response, encode_request, frame_size, split_response};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::Fault;
use super::dial::Versions;
use crate::Address;

pub const CLIENT_ID: &str = "hopline-reader";
pub const IN_FLIGHT_MAX: usize = 64;
/// How long an awaited answer may go without a single byte.
const SILENCE_MAX: Duration = Duration::from_secs(30);

/// A request, with the versions of it that this crate fills in and understands.
pub trait Call: Request {
    const SPOKEN: RangeInclusive<i16>;
}

pub struct Connection {
    address: Address,
    versions: Versions,
    next_id: AtomicI32,
    outbox: mpsc::Sender<(Bytes, Awaited)>,
    task: AbortHandle,
}

struct Awaited {
    correlation_id: i32,
    reply: oneshot::Sender<Result<Bytes, Fault>>,
}

impl Connection {
    /// Takes over a stream that is ready for requests, whatever it took to make it so.
    pub fn start<S>(stream: S, address: Address, versions: Versions) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let (outbox, frames) = mpsc::channel(1);
        let peer = address.clone();
        let task = tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let (sent, awaited) = mpsc::channel(IN_FLIGHT_MAX);
            tokio::select! {
                () = write_frames(writer, frames, sent) => {}
                () = read_answers(reader, awaited, &peer) => {}
            }
        });
        Self { address, versions, next_id: AtomicI32::new(1), outbox, task: task.abort_handle() }
    }

    pub fn is_closed(&self) -> bool {
        self.outbox.is_closed()
    }

    /// A controller's listener speaks the protocol too, but serves no topics.
    pub fn is_controller(&self) -> bool {
        !self.versions.contains_key(&(ApiKey::Metadata as i16))
    }

    /// The newest version of `R` that both sides speak.
    pub fn version<R: Call>(&self) -> Result<i16, Fault> {
        let common = self.versions.get(&R::KEY).and_then(|offered| {
            let newest = *offered.end().min(R::SPOKEN.end());
            (offered.contains(&newest) && R::SPOKEN.contains(&newest)).then_some(newest)
        });
        common.ok_or_else(|| {
            let name = ApiKey::try_from(R::KEY).map(|key| format!("{key:?}"));
            Fault::Unsupported(self.address.clone(), name.unwrap_or_default())
        })
    }

    /// Sends `request` in the version that [`Self::version`] gives.
    pub async fn call<R: Call>(&self, request: &R) -> Result<R::Response, Fault> {
        let wire = |error| Fault::Wire(self.address.clone(), error);
        let version = self.version::<R>()?;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let frame = encode_request(request, version, id, CLIENT_ID).map_err(wire)?;
        let answer = self.exchange(frame, id).await?;
        let (_, body) = split_response::<R>(answer, version).map_err(wire)?;
        decode_response::<R>(body, version).map_err(wire)
    }

    /// Dropping this future does no harm: the answer is still read, and thrown away.
    async fn exchange(&self, frame: Bytes, correlation_id: i32) -> Result<Bytes, Fault> {
        let closed = || Fault::HungUp(self.address.clone());
        let (reply, answer) = oneshot::channel();
        let awaited = Awaited { correlation_id, reply };
        let queued = self.outbox.send((frame, awaited)).await;
        queued.map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn write_frames(
    mut writer: impl AsyncWrite + Unpin,
    mut frames: mpsc::Receiver<(Bytes, Awaited)>,
    sent: mpsc::Sender<Awaited>,
) {
    while let Some((frame, awaited)) = frames.recv().await {
        if sent.send(awaited).await.is_err() || writer.write_all(&frame).await.is_err() || writer.flush().await.is_err()
        {
            return;
        }
    }
}

/// Brokers answer in the order asked. After any failure the stream's position is unknown.
async fn read_answers(mut reader: impl AsyncRead + Unpin, mut awaited: mpsc::Receiver<Awaited>, address: &Address) {
    while let Some(next) = awaited.recv().await {
        let answer = read_answer(&mut reader, next.correlation_id, address).await;
        let failed = answer.is_err();
        next.reply.send(answer).ok();
        if failed {
            return;
        }
    }
}

async fn read_answer(
    reader: &mut (impl AsyncRead + Unpin),
    correlation_id: i32,
    address: &Address,
) -> Result<Bytes, Fault> {
    let prefix = read_bytes(reader, 4, address).await?;
    let size = frame_size([prefix[0], prefix[1], prefix[2], prefix[3]])
        .map_err(|error| Fault::Wire(address.clone(), error))?;
    let frame = read_bytes(reader, size, address).await?;
    if frame.starts_with(&correlation_id.to_be_bytes()) { Ok(frame) } else { Err(Fault::NotKafka(address.clone())) }
}

/// Reads straight into the buffer that the records are later borrowed from.
async fn read_bytes(reader: &mut (impl AsyncRead + Unpin), size: usize, address: &Address) -> Result<Bytes, Fault> {
    let mut buffer = Vec::with_capacity(size).limit(size);
    while buffer.has_remaining_mut() {
        match timeout(SILENCE_MAX, reader.read_buf(&mut buffer)).await {
            Err(_) => return Err(Fault::Silent(address.clone())),
            Ok(Err(error)) => return Err(Fault::io(address, &error)),
            Ok(Ok(0)) => return Err(Fault::HungUp(address.clone())),
            Ok(Ok(_)) => {}
        }
    }
    Ok(buffer.into_inner().into())
}
