/// Why an outbox could not be set up, read or relayed. The message names the cause and the remedy, and no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What it takes to get past an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Postgres or Kafka cannot serve for now, or another relay has taken over. A relay tries again by itself.
    Outage,
    /// A setting, table, right or the like must be mended.
    Setup,
    /// The two systems may no longer agree on what was sent. An operator must decide how to go on.
    Diverged,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Whether to wait, mend or decide.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn outage(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::Outage, message: message.into() }
    }

    pub(crate) fn setup(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::Setup, message: message.into() }
    }

    pub(crate) fn diverged(cause: impl std::fmt::Display) -> Error {
        let message = format!(
            "halted, since Postgres and Kafka may have diverged: {cause}. Unless you can undo that, compare the table \
             with the topics, and start anew with `hopline outbox init --reset`"
        );
        Error { kind: ErrorKind::Diverged, message }
    }

    pub(crate) fn of_slot(self, slot: &str) -> Error {
        Error { message: format!("reading the slot {slot}: {}", self.message), ..self }
    }

    pub(crate) fn deposed() -> Error {
        Error::outage("another relay has taken over")
    }
}
