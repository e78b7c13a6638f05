//! The newest committed value of a key, as a compacted topic holds it.

use kafka_protocol::ResponseError::CorruptMessage;

use super::fetch::Isolation;
use super::metadata::{Partition, topic_name};
use super::tail::{Tailed, committed};
use super::{Brokers, Extent, Fault};

const FIRST_WINDOW: i64 = 16;
const FETCH_BYTES: usize = 1 << 20;

impl Brokers {
    /// Searches back from the high watermark, since the tail may hold only markers and aborted records. While an open
    /// transaction hides the tail, that is a fault: what lies before it may be out of date.
    pub async fn latest(&self, topic: &str, partition: i32, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let Extent { log_start, high_watermark, stable, .. } = self.extent(topic, partition).await?;
        if stable < high_watermark {
            return Err(Fault::Undecided(stable));
        }
        let partition = Partition::new(&topic_name(topic), partition);
        let (mut end, mut window) = (high_watermark, FIRST_WINDOW);
        while end > log_start {
            let start = log_start.max(end - window);
            let (mut rest, mut newest) = (start..end, None);
            while !rest.is_empty() {
                let fetched = self.fetch_from(&partition, Isolation::Committed, rest.start, FETCH_BYTES).await?;
                let Some(fetched) = fetched else { break };
                let mut is_damaged = false;
                committed(fetched, &mut rest.start, |tailed| match tailed {
                    Tailed::Record(record) if record.offset < end && record.key == Some(key) => {
                        newest = Some(record.value.map(<[u8]>::to_vec));
                    }
                    Tailed::Damaged(_) => is_damaged = true,
                    _ => {}
                })?;
                if is_damaged {
                    return Err(Fault::Kafka(CorruptMessage));
                }
            }
            if let Some(value) = newest {
                return Ok(value);
            }
            (end, window) = (start, window.saturating_mul(8));
        }
        Ok(None)
    }
}
