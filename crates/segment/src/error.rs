use std::path::PathBuf;
use std::{fmt, io};

use hopline_wire::BatchError;

const EXPECTED: &str = "give a broker's log directory (its log.dirs), a folder of partition \
                        directories such as orders-0, or one such directory";

/// Why a directory cannot be read at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} does not exist; {EXPECTED}", .0.display())]
    Missing(PathBuf),
    #[error("{} is a file; {EXPECTED}", .0.display())]
    NotDirectory(PathBuf),
    #[error("{} holds no partitions; {EXPECTED}", .0.display())]
    NoPartitions(PathBuf),
    #[error("{} holds segment files, but its name gives no topic and partition; rename it to TOPIC-N, such as orders-0", .0.display())]
    Unnamed(PathBuf),
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "{} line {line} is not as Kafka writes it; restore the file, or read a copy of the \
         directory without it, where deleted records may show",
        path.display()
    )]
    Checkpoint { path: PathBuf, line: usize },
}

/// A part of a partition that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub topic: String,
    pub partition: i32,
    /// The first offset that may be missing.
    pub offset: i64,
    pub path: PathBuf,
    /// In bytes from the start of the file.
    pub position: u64,
    pub cause: Cause,
    /// How many transactions were open here. Their markers may be in what is missing.
    pub transactions_in_doubt: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("{0}; another replica may have a sound copy")]
    Batch(BatchError),
    #[error(
        "the batch gives its offset as {0}, which does not fit between its neighbours; another replica may have a sound copy"
    )]
    Misplaced(i64),
    #[error(
        "offsets up to {last_offset} are in message format v0 or v1, from before Kafka 0.11, and \
         only format v2 can be read"
    )]
    Legacy { last_offset: i64 },
    #[error("the file was deleted or compacted during the read; run again, or read a copy")]
    Changed,
    #[error("cannot read the file: {0}")]
    Io(String),
    #[error("this and later damage, in {0} places, is not listed")]
    Unlisted(u64),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => Self::Changed,
            _ => Self::Io(error.to_string()),
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, partition, offset, position, cause, .. } = self;
        let path = self.path.display();
        write!(f, "topic {topic} partition {partition} offset {offset} (byte {position} of {path}): {cause}")?;
        match self.transactions_in_doubt {
            0 => Ok(()),
            1 => f.write_str(". The outcome of 1 transaction that was open there is in doubt"),
            count => write!(f, ". The outcomes of {count} transactions that were open there are in doubt"),
        }
    }
}

impl std::error::Error for Damage {}
