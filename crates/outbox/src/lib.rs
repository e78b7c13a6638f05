//! Relays a Postgres outbox table to Kafka: exactly once for `read_committed` readers, and in order per key.
//!
//! An application inserts a row in the same transaction as its own change. Any number of [`Relay`]s may run, of which
//! one leads. They need a tokio runtime, and log through `tracing`.
//!
//! ```no_run
//! use hopline_outbox::{InitOptions, Kafka, Options, Outbox, Relay, RelayOptions};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let outbox = Outbox::new(Options::new("postgres://shop@localhost/shop"))?;
//! let kafka = Kafka::new([("bootstrap.servers", "localhost:9092")])?;
//! outbox.init(&InitOptions::default(), Some(&kafka)).await?;
//!
//! let relay = Relay::new(outbox, kafka, RelayOptions::default());
//! tokio::spawn(async move { relay.run(async { drop(tokio::signal::ctrl_c().await) }).await }).await??;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod error;
mod event;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
mod kafka;
mod metrics;
mod options;
mod outbox;
mod postgres;
mod relay;
mod rules;

pub use error::{Error, ErrorKind};
pub use event::Router;
pub use options::{
    Compression, Encoding, ExistingRows, InitOptions, Kafka, Layout, Mode, OnPoison, Options, Partitioner,
    RelayOptions, SentRows,
};
pub use outbox::Outbox;
pub use postgres::find::{Found, Standing};
pub use postgres::poison::Poison;
pub use postgres::status::Status;
pub use relay::Relay;
