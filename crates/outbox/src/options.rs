//! What callers choose.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use hopline_cluster::Settings;

use crate::Router;
use crate::error::{Error, Result};

/// An enum that is written as one of a few words, in any letter case.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name { $($(#[$about])* $variant,)+ }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)+ })
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.trim().to_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(Error::setup(format!("expected one of {}", [$($word),+].join(", ")))),
                }
            }
        }
    };
}

words! {
    /// How new rows are found.
    Mode {
        /// By asking the table. It needs no server setting.
        Poll = "poll",
        /// By logical replication, in commit order.
        Cdc = "cdc",
    }
}

words! {
    /// The columns of the table.
    Layout {
        /// The table that [`Outbox::init`](crate::Outbox::init) creates.
        Hopline = "hopline",
        /// An existing table of goharvest's.
        Goharvest = "goharvest",
        /// An existing table for Debezium's outbox event router.
        Debezium = "debezium",
    }
}

words! {
    /// What becomes of a row that Kafka will not take.
    OnPoison {
        /// Everything after it waits, until it can be sent or is discarded.
        Halt = "halt",
        /// It is saved in a table, and later events overtake it.
        DeadLetter = "dead-letter",
    }
}

words! {
    /// How a key picks its partition.
    Partitioner {
        /// As the Java producer does.
        Murmur2 = "murmur2",
        /// As librdkafka does by default.
        Crc32 = "crc32",
    }
}

words! {
    /// How a key or value of the `debezium` layout is written.
    Encoding {
        /// The column's text or bytes, as from Connect's string and byte array converters.
        Raw = "raw",
        /// As from Connect's JSON converter without schemas: text in quotes, and bytes in base64.
        JsonString = "json-string",
    }
}

words! {
    /// How batches are compressed.
    Compression {
        /// Not at all.
        None = "none",
        /// With gzip.
        Gzip = "gzip",
        /// With Snappy.
        Snappy = "snappy",
        /// With LZ4.
        Lz4 = "lz4",
        /// With Zstandard.
        Zstd = "zstd",
    }
}

words! {
    /// What CDC does with the rows that are in the table before its slot begins.
    ExistingRows {
        /// They are deleted and inserted again, so that the slot sees them.
        Send = "send",
        /// They stay, and are never sent.
        Skip = "skip",
    }
}

words! {
    /// What CDC does with a row once Kafka has committed it.
    SentRows {
        /// It is deleted.
        Delete = "delete",
        /// It is left to the application.
        Keep = "keep",
    }
}

/// Which outbox is meant. Once it is set up, the database knows its mode and layout: if given, they are only checked.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// A `postgres://` URL or `key=value` pairs. What it leaves out comes from the `PG*` variables.
    pub postgres: String,
    /// The table, perhaps with its schema. By default `hopline_outbox`, and `outbox` in the other layouts.
    pub table: Option<String>,
    /// By default CDC for the `debezium` layout, and polling for the others.
    pub mode: Option<Mode>,
    /// By default `hopline`.
    pub layout: Option<Layout>,
    /// The columns and routing of the `debezium` layout, which setting up stores.
    pub router: Router,
}

impl Options {
    /// The default outbox of a database.
    pub fn new(postgres: impl Into<String>) -> Options {
        Options { postgres: postgres.into(), ..Options::default() }
    }
}

/// How an outbox is set up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InitOptions {
    /// Forgets what was sent, and begins with a new checkpoint topic and slot.
    pub reset: bool,
    /// Accepts that the outbox is now in another database or server than where it was set up.
    pub moved: bool,
    /// The replication slot. By default one named after the outbox's id.
    pub slot: Option<String>,
    /// The publication. By default one named after the outbox's id.
    pub publication: Option<String>,
    /// Takes over an existing slot and publication, and goes on from the slot's position.
    pub adopt: bool,
    /// Needed if the table has rows when the slot is created.
    pub existing_rows: Option<ExistingRows>,
    /// By default kept in the `debezium` layout, and deleted in the others.
    pub sent_rows: Option<SentRows>,
    /// The prefix of the logical messages that are events. By default the table's name, with its schema unless that
    /// is `public`.
    pub message_prefix: Option<String>,
}

/// How a relay works.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RelayOptions {
    /// By default [`OnPoison::Halt`].
    pub on_poison: OnPoison,
    /// By default that of the layout's own tool.
    pub partitioner: Option<Partitioner>,
    /// By default none.
    pub compression: Compression,
    /// The most rows in one Kafka transaction. By default 10,000.
    pub batch_rows: usize,
    /// The longest pause between two looks at an empty table. By default 100 ms.
    pub poll_interval: Duration,
    /// How long a topic may be missing or forbidden before its rows are dead letters. By default 30 s.
    pub topic_grace: Duration,
    /// Whether events start or continue a trace.
    pub trace: bool,
    /// The service of the relay's hop. By default `outbox`.
    pub service: String,
    /// The pipeline of the traces that start here. By default `unknown`.
    pub pipeline: String,
}

impl Default for RelayOptions {
    fn default() -> RelayOptions {
        RelayOptions {
            on_poison: OnPoison::Halt,
            partitioner: None,
            compression: Compression::None,
            batch_rows: 10_000,
            poll_interval: Duration::from_millis(100),
            topic_grace: Duration::from_secs(30),
            trace: false,
            service: "outbox".to_owned(),
            pipeline: "unknown".to_owned(),
        }
    }
}

/// How to reach Kafka.
#[derive(Clone, Debug)]
pub struct Kafka(pub(crate) Settings);

impl Kafka {
    /// From client settings by their Java or librdkafka names, such as `bootstrap.servers`.
    pub fn new<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Kafka> {
        let pairs = Vec::from_iter(settings.into_iter().map(|(key, value)| format!("{key}={value}")));
        Kafka::load(None, &pairs)
    }

    /// From a Java or librdkafka properties file.
    pub fn from_file(path: &Path) -> Result<Kafka> {
        Kafka::load(Some(path), &[])
    }

    fn load(file: Option<&Path>, pairs: &[String]) -> Result<Kafka> {
        Settings::load(None, file, pairs, std::iter::empty())
            .map(Kafka)
            .map_err(|error| Error::setup(error.to_string()))
    }
}
