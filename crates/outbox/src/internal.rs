//! For hopline's own program. It may change with any release.

use hopline_cluster::Settings;
use hopline_cluster::access::Operation::{Create, DescribeConfigs, Read, Write};
use hopline_cluster::access::{Name, Need, Right};

use crate::error::Result;
use crate::kafka::PREFIX;
use crate::postgres::connection::Connection;
use crate::{Kafka, Outbox};

pub const CHECKPOINT_PREFIX: &str = PREFIX;

pub fn kafka(settings: Settings) -> Kafka {
    Kafka(settings)
}

/// The least rights of a relay whose rows name these topics.
pub fn rights(topics: &[Name]) -> Vec<Need> {
    let own = || Name::prefixed(PREFIX);
    let of_topic = |name: &Name| {
        [
            Need::required(Right::topic(Write, name.clone()), "writes the events"),
            Need::optional(
                Right::topic(DescribeConfigs, name.clone()),
                "to know a poison row before a broker refuses it",
            ),
        ]
    };
    let of_checkpoint = [
        Need::required(Right::transactional_id(Write, own()), "writes in transactions"),
        Need::required(Right::topic(Write, own()), "commits a checkpoint with each batch"),
        Need::required(Right::topic(Read, own()), "a new leader reads the checkpoint"),
        Need::optional(Right::topic(Create, own()), "to create the checkpoint topic"),
    ];
    Need::least(topics.iter().flat_map(of_topic).chain(of_checkpoint))
}

/// A session in an outbox's database, for the demo's application. After an error it is of no further use.
pub struct Sql(Connection);

impl Sql {
    pub async fn connect(outbox: &Outbox) -> Result<Sql> {
        outbox.connect().await.map(Sql)
    }

    pub async fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<()> {
        self.0.query(sql, parameters).await.map(drop)
    }
}
