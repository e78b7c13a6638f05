//! What Kafka's admin tools ask about partitions: where their replicas are, and the offset at any time or landmark.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message, Request, VersionRange};

use super::connection::Call;
use super::fetch::Isolation;
use super::leaders::{Answers, Target};
use super::metadata::{Partition, topic_name};
use super::{Brokers, Fault, plan};

/// How long a broker may search its remote storage. It is below the silence that ends a connection.
const REMOTE_SEARCH_MS: i32 = 25_000;

/// A partition, and the brokers that hold it.
#[derive(Clone, Debug)]
pub struct Placement {
    pub topic: String,
    pub partition: i32,
    pub internal: bool,
    pub replicas: Vec<i32>,
}

impl Brokers {
    /// The partitions of `topic`, or of every topic that may be seen.
    pub async fn placements(&self, topic: Option<&str>) -> Result<Vec<Placement>, Fault> {
        let names = topic.map(|name| [topic_name(name)]);
        let mut placements = Vec::new();
        for topic in self.refresh(names.as_ref().map(|names| &names[..])).await?.topics {
            if names.is_some() {
                Fault::check(topic.error_code)?;
            }
            let Some(name) = &topic.name else { continue };
            placements.extend(topic.partitions.iter().map(|partition| Placement {
                topic: name.to_string(),
                partition: partition.partition_index,
                internal: topic.is_internal,
                replicas: partition.replica_nodes.iter().map(|node| node.0).collect(),
            }));
        }
        placements.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        Ok(placements)
    }

    /// An answer for each of `partitions`, in their order: the offset at `timestamp`, if there is one. Negative
    /// timestamps are the protocol's landmarks.
    pub async fn offsets_at(&self, partitions: &[Placement], timestamp: i64) -> Vec<Result<Option<i64>, Fault>> {
        let partitions: Vec<_> =
            partitions.iter().map(|p| Partition::new(&topic_name(&p.topic), p.partition)).collect();
        // A broker from before a landmark might take it for a time, and give a wrong offset.
        let answers = match timestamp {
            -3 => self.offsets_from::<7>(&partitions, timestamp).await,
            -4 => self.offsets_from::<8>(&partitions, timestamp).await,
            -5 => self.offsets_from::<9>(&partitions, timestamp).await,
            -6 => self.offsets_from::<11>(&partitions, timestamp).await,
            _ => self.offsets_from::<2>(&partitions, timestamp).await,
        };
        partitions.iter().map(|p| answers[p].clone().map(|offset| Some(offset).filter(|&at| at != -1))).collect()
    }

    async fn offsets_from<const OLDEST: i16>(&self, partitions: &[Partition], timestamp: i64) -> Answers<i64> {
        let request = |targets: &[Target]| {
            let request = plan::request_at(targets, timestamp, Isolation::Uncommitted);
            UpTo11::<_, OLDEST>(request.with_timeout_ms(REMOTE_SEARCH_MS))
        };
        self.ask_leaders(partitions, request, |response| plan::offsets(response.0)).await
    }
}

/// A ListOffsets message in a version from `OLDEST` to 11. `kafka-protocol` ends at 10, whose layout 11 shares.
struct UpTo11<M, const OLDEST: i16>(M);

impl<const OLDEST: i16> Call for UpTo11<ListOffsetsRequest, OLDEST> {
    const SPOKEN: RangeInclusive<i16> = OLDEST..=11;
}

impl<const OLDEST: i16> Request for UpTo11<ListOffsetsRequest, OLDEST> {
    const KEY: i16 = ListOffsetsRequest::KEY;
    type Response = UpTo11<ListOffsetsResponse, OLDEST>;
}

impl<M, const OLDEST: i16> Message for UpTo11<M, OLDEST> {
    const VERSIONS: VersionRange = VersionRange { min: OLDEST, max: 11 };
    const DEPRECATED_VERSIONS: Option<VersionRange> = None;
}

impl<M: HeaderVersion, const OLDEST: i16> HeaderVersion for UpTo11<M, OLDEST> {
    fn header_version(version: i16) -> i16 {
        M::header_version(version)
    }
}

impl<M: Encodable, const OLDEST: i16> Encodable for UpTo11<M, OLDEST> {
    fn encode<B: ByteBufMut>(&self, buffer: &mut B, version: i16) -> anyhow::Result<()> {
        self.0.encode(buffer, version.min(10))
    }

    fn compute_size(&self, version: i16) -> anyhow::Result<usize> {
        self.0.compute_size(version.min(10))
    }
}

impl<M: Decodable, const OLDEST: i16> Decodable for UpTo11<M, OLDEST> {
    fn decode<B: ByteBuf>(buffer: &mut B, version: i16) -> anyhow::Result<Self> {
        M::decode(buffer, version.min(10)).map(Self)
    }
}
