use hopline_cluster::Fault;
use kafka_protocol::ResponseError::{
    InvalidProducerEpoch, MessageTooLarge, ProducerFenced, TopicAuthorizationFailed, TransactionalIdAuthorizationFailed,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// What runs until it is stopped waits this out.
    #[error("{0}")]
    Outage(String),
    #[error("Kafka has fenced this processor: another took over, or its transaction timed out")]
    Fenced,
    /// Someone must mend a setting, a topic or a command.
    #[error("{0}")]
    Setup(String),
}

impl Error {
    pub(crate) fn about(self, topic: &str) -> Error {
        match self {
            Error::Outage(why) => Error::Outage(format!("{topic}: {why}")),
            Error::Setup(why) => Error::Setup(format!("{topic}: {why}")),
            Error::Fenced => Error::Fenced,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        match fault {
            Fault::Kafka(ProducerFenced | InvalidProducerEpoch) => Error::Fenced,
            Fault::Kafka(TopicAuthorizationFailed | TransactionalIdAuthorizationFailed) => {
                Error::Setup("Kafka denies access; grant what `hopline doctor --for alarms` prints".to_owned())
            }
            Fault::Kafka(MessageTooLarge) => {
                Error::Setup("a batch is too large; set max.message.bytes to 1 MB or more".to_owned())
            }
            fault if fault.is_refusal() => Error::Setup(fault.to_string()),
            fault => Error::Outage(format!("Kafka: {fault}")),
        }
    }
}

impl From<hopline_cluster::Error> for Error {
    fn from(error: hopline_cluster::Error) -> Error {
        match &error {
            hopline_cluster::Error::Bootstrap(faults) if faults.iter().all(Fault::is_refusal) => {
                Error::Setup(error.to_string())
            }
            _ => Error::Outage(error.to_string()),
        }
    }
}

impl From<hopline_registry::Error> for Error {
    fn from(error: hopline_registry::Error) -> Error {
        match error {
            hopline_registry::Error::Unavailable { .. } => Error::Outage(error.to_string()),
            hopline_registry::Error::Refused { .. } => Error::Setup(error.to_string()),
        }
    }
}
