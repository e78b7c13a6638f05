//! The sequencer's state, in pieces on a compacted topic. One transaction writes them all, and a head that says where
//! they begin. A snapshot holds only what the log has committed, so even a stale leader's is sound.

use std::sync::Arc;
use std::time::Duration;

use hopline_cluster::{Brokers, Cursor, Outgoing, Tailed, Transactor};
use hopline_runtime::clock_ms;
use hopline_wire::{BatchBuilder, Codec};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::log;
use super::sequencer::Sequencer;
use crate::Error;

const HEAD: &[u8] = b"head";
const PIECE_BYTES: usize = 900 << 10;
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// It has connections of its own, so that the log never waits behind it.
pub struct Snapshots {
    brokers: Arc<Brokers>,
    topic: String,
    transactor: Transactor,
}

#[derive(Serialize, Deserialize)]
struct Head {
    first_offset: i64,
    checksum: u64,
}

impl Snapshots {
    pub async fn open(brokers: Brokers, topic: String) -> Result<Snapshots, Error> {
        let brokers = Arc::new(brokers);
        crate::site::require(&brokers, &topic).await?;
        let transactor = Transactor::fence(brokers.clone(), &topic, TRANSACTION_TIMEOUT).await?;
        Ok(Snapshots { brokers, topic, transactor })
    }

    /// With its size.
    pub async fn load(&self) -> Result<Option<(Sequencer, usize)>, Error> {
        let unfit = |why: String| {
            Error::Setup(format!(
                "the snapshot in {} {why}. To begin from the JAWS topics alone, delete that topic and run `hopline alarms init`",
                self.topic
            ))
        };
        let Some(head) = self.brokers.latest(&self.topic, 0, HEAD).await? else { return Ok(None) };
        let Head { first_offset, checksum } = log::decode(&head).map_err(unfit)?;
        let (mut cursor, mut bytes, mut is_whole) = ([Cursor::new(&self.topic, 0, first_offset)], Vec::new(), false);
        while !(is_whole || cursor[0].is_at_end) {
            let take = |_, tailed: Tailed<'_>| match tailed {
                Tailed::Record(record) if record.key == Some(HEAD) => is_whole = true,
                Tailed::Record(record) if !is_whole => bytes.extend_from_slice(record.value.unwrap_or_default()),
                _ => {}
            };
            self.brokers.tail(&mut cursor, take).await?;
        }
        if xxh3_64(&bytes) != checksum {
            return Err(unfit("is damaged".to_owned()));
        }
        Ok(Some((log::decode(&bytes).map_err(unfit)?, bytes.len())))
    }

    pub async fn save(mut self, bytes: Vec<u8>) -> Result<Snapshots, Error> {
        self.transactor.begin([(&*self.topic, 0)]).await?.map_err(|(_, fault)| fault)?;
        let mut first_offset = None;
        for (number, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
            let offset = self.put(number.to_string().as_bytes(), piece).await?;
            first_offset.get_or_insert(offset);
        }
        let head = Head { first_offset: first_offset.unwrap_or(0), checksum: xxh3_64(&bytes) };
        self.put(HEAD, &log::encode(&head, Vec::new())).await?;
        self.transactor.commit().await?;
        Ok(self)
    }

    async fn put(&mut self, key: &[u8], value: &[u8]) -> Result<i64, Error> {
        let mut batch = BatchBuilder::new(0).codec(Codec::Lz4);
        batch.push(clock_ms(), Some(key), Some(value), &[]);
        let written = self.transactor.write(vec![Outgoing { topic: &self.topic, partition: 0, batch }]).await.remove(0);
        written.map_err(|fault| Error::from(fault).about(&self.topic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_of_the_head_is_read_and_written_as_released() {
        let stored = const_hex::decode(include_str!("../../formats/1/snapshot-head.hex").trim()).unwrap();
        let head: Head = log::decode(&stored).unwrap();
        assert_eq!((head.first_offset, head.checksum), (3, 300));
        assert_eq!(log::encode(&head, Vec::new()), stored);
    }
}
