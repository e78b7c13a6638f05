//! One partition's batches in order, markers and aborted data included, for a caller that pairs them itself.

use bytes::Bytes;
use kafka_protocol::ResponseError::OffsetOutOfRange;

use super::fault::Retry;
use super::fetch::{Fetched, Isolation};
use super::metadata::{Partition, topic_name};
use super::plan::Position;
use super::{Brokers, Fault};

const FETCH_BYTES: usize = 4 << 20;
/// How many prompt, empty answers show that compaction has left nothing before the leader's end.
const EMPTY_ANSWERS_MAX: u8 = 3;

/// What a partition's leader said, in the order of these fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    pub log_start: i64,
    pub high_watermark: i64,
    pub stable: i64,
    /// The producer id and first offset of each open transaction. Empty if the leader will not say.
    pub open: Vec<(i64, i64)>,
}

impl Brokers {
    pub async fn partitions_of(&self, topic: &str) -> Result<Vec<i32>, Fault> {
        let (name, mut retry) = (topic_name(topic), Retry::default());
        loop {
            self.refresh(Some(std::slice::from_ref(&name))).await?;
            let found = self.view().leaders(&name).map(|leaders| leaders.keys().copied().collect());
            if !retry.pause(found.as_ref().err()).await {
                return found;
            }
        }
    }

    pub async fn extent(&self, topic: &str, partition: i32) -> Result<Extent, Fault> {
        let of = [Partition::new(&topic_name(topic), partition)];
        let offset =
            async |position| self.list_offsets(&of, position).await.remove(&of[0]).unwrap_or(Err(Fault::Unanswered));
        Ok(Extent {
            log_start: offset(Position::LogStart).await?,
            high_watermark: offset(Position::End).await?,
            stable: offset(Position::Stable).await?,
            open: self.open_now(&of).await.remove(&of[0]).and_then(Result::ok).unwrap_or_default(),
        })
    }

    /// Batches from the one that holds `offset`, which is below the high watermark. The last may be cut off.
    /// Empty if compaction has left none.
    pub async fn batches_from(&self, topic: &str, partition: i32, offset: i64) -> Result<Bytes, Fault> {
        let partition = Partition::new(&topic_name(topic), partition);
        let fetched = self.fetch_from(&partition, Isolation::Uncommitted, offset, FETCH_BYTES).await?;
        Ok(fetched.map(|fetched| fetched.records).unwrap_or_default())
    }

    /// One partition's batches from an offset below its end, following its leader. `None` if compaction has left none.
    pub(super) async fn fetch_from(
        &self,
        partition: &Partition,
        isolation: Isolation,
        offset: i64,
        bytes: usize,
    ) -> Result<Option<Fetched>, Fault> {
        // `None` if a quota made the broker hold everything back.
        let fetch = || async {
            let leader = self.view().leader(partition)?;
            let targets = [(partition.clone(), leader)];
            let mut response = self.fetch(leader.node, isolation, (&targets, &[offset]), bytes).await?;
            match response.partitions.pop().transpose()? {
                // A new leader's offsets lag for a moment.
                Some(fetched) if fetched.records.is_empty() && fetched.visible_end <= offset => Err(Fault::Truncated),
                Some(fetched) if fetched.records.is_empty() && response.waited => Err(Fault::Unanswered),
                fetched => Ok(fetched),
            }
        };
        let (mut retry, mut empty_answers) = (Retry::default(), 0);
        while empty_answers < EMPTY_ANSWERS_MAX {
            match fetch().await {
                Ok(None) => {}
                Ok(Some(fetched)) if fetched.records.is_empty() => empty_answers += 1,
                Ok(fetched) => return Ok(fetched),
                Err(Fault::Kafka(OffsetOutOfRange)) => return Err(Fault::Truncated),
                Err(fault) if retry.pause([&fault]).await => self.find_leaders(std::slice::from_ref(partition)).await,
                Err(fault) => return Err(fault),
            }
        }
        Ok(None)
    }
}
