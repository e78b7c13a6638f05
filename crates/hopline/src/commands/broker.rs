use std::path::PathBuf;

use bytesize::ByteSize;
use hopline_broker::{Broker, Config};
use hopline_runtime::{Address, Stop, values};
use tracing::{info, warn};

use crate::{Exit, daemon};

/// Run a Kafka broker of one node, for trials and tests; never for production
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline broker --data-dir /tmp/kafka")]
pub struct Args {
    /// Where the data is kept; topics are in Kafka's own layout
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The address to listen on; there is no TLS and no login
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    listen: Address,
    /// The address that clients are told to connect to [default: that of --listen]
    #[arg(long, value_name = "HOST:PORT", value_parser = hopline_cluster::Address::parse)]
    advertise: Option<hopline_cluster::Address>,
    /// How many partitions a new topic gets; its creator may ask for another count
    #[arg(long, value_name = "N", default_value_t = Config::PARTITIONS, value_parser = clap::value_parser!(u16).range(1..=1000))]
    partitions: u16,
    /// The size at which a partition starts a new file
    #[arg(long, value_name = "BYTES", default_value_t = ByteSize(Config::SEGMENT_BYTES), value_parser = segment_size)]
    segment_size: ByteSize,
    /// The size beyond which the oldest records go; it holds for each partition
    #[arg(long, value_name = "BYTES", default_value_t = ByteSize(Config::RETENTION_BYTES), value_parser = values::size)]
    retention_size: ByteSize,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        daemon::run(async |stop| self.serve(stop).await)
    }

    async fn serve(self, stop: Stop) -> anyhow::Result<()> {
        let broker = Broker::open(Config {
            data_dir: self.data_dir,
            listen: self.listen,
            advertise: self.advertise.map(|address| (address.host, address.port)),
            partitions: self.partitions,
            segment_bytes: self.segment_size.0,
            retention_bytes: self.retention_size.0,
        })
        .await?;
        info!(
            "this broker is for trials and tests: it keeps one copy, and has no login. Use Apache Kafka in production"
        );
        if !broker.address().is_loopback() {
            warn!("anyone who can reach {} can read, write and delete every topic", broker.address());
        }
        info!("listening on {}", broker.address());
        Ok(broker.run(stop.asked()).await?)
    }
}

/// Positions in Kafka's index files have 31 bits.
fn segment_size(text: &str) -> Result<ByteSize, String> {
    let size = values::size(text)?;
    let fits = (ByteSize::kb(1)..=ByteSize::gib(1)).contains(&size);
    fits.then_some(size).ok_or_else(|| "give a size from 1KB to 1GiB".to_owned())
}
