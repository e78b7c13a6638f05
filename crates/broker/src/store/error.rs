use std::io;
use std::path::{Path, PathBuf};

use kafka_protocol::ResponseError;

use super::catalog::FORMAT;

/// Why the broker cannot start or go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}; mend that, or give another --data-dir", path.display())]
    Io { path: PathBuf, cause: String },
    #[error("another broker is running on {}; stop it, or give another --data-dir", .0.display())]
    Locked(PathBuf),
    #[error(
        "{} is a log directory of Apache Kafka, and was left untouched; give an empty --data-dir, or read this one \
         with hopline report --log-dir",
        .0.display()
    )]
    Kafka(PathBuf),
    #[error("this broker did not write {}, and left it untouched; move it, or give an empty --data-dir", .0.display())]
    Foreign(PathBuf),
    #[error(
        "{} is in format {format}, and this hopline knows only format {FORMAT}; use a newer hopline, or give another \
         --data-dir",
        path.display()
    )]
    Format { path: PathBuf, format: u64 },
    #[error(
        "{} is damaged at byte {position}: {reason}. Nothing was cut; restore the file, or give another --data-dir",
        path.display()
    )]
    Corrupt { path: PathBuf, position: u64, reason: String },
    #[error("{} is damaged: {reason}; restore the file, or give another --data-dir", path.display())]
    Unreadable { path: PathBuf, reason: String },
    #[error("{topic} cannot be read at offset {offset}: {reason}; restore its files, or give another --data-dir")]
    Damaged { topic: String, offset: i64, reason: String },
}

/// Names the file in an I/O error.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|cause| StoreError::Io { path: path.to_owned(), cause: cause.to_string() })
    }
}

/// Why a client's request is refused: Kafka's code, and words for the answers that have room for them.
#[derive(Clone, Debug, PartialEq)]
pub struct Denied {
    pub error: ResponseError,
    pub message: String,
}

impl Denied {
    pub fn new(error: ResponseError, message: impl ToString) -> Denied {
        let mut message = message.to_string();
        // It may quote the client, and must fit a string of the protocol.
        message.truncate(message.floor_char_boundary(1000));
        Denied { error, message }
    }
}

impl From<ResponseError> for Denied {
    fn from(error: ResponseError) -> Denied {
        Denied::new(error, error)
    }
}

impl From<StoreError> for Denied {
    fn from(error: StoreError) -> Denied {
        Denied::new(ResponseError::KafkaStorageError, error)
    }
}
