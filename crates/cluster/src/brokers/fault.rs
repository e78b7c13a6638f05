//! What can go wrong with one request, and how long it is worth trying again.

use std::io;
use std::time::Duration;

use hopline_wire::WireError;
use kafka_protocol::ResponseError;
use tokio::time::Instant;

use crate::Address;

/// Long enough for a cluster to notice that a broker has died, and to move its partitions.
pub const FAILOVER_TIME: Duration = Duration::from_secs(30);
/// Long enough for news of a topic or an election to reach every broker.
const PROPAGATION_TIME: Duration = Duration::from_secs(3);
const BACKOFF_MIN: Duration = Duration::from_millis(25);
const BACKOFF_MAX: Duration = Duration::from_secs(1);

/// Why a request to a broker failed, in whole or for one partition or group.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    #[error("the host name in {0} cannot be resolved; check its spelling")]
    Unresolved(Address),
    #[error("{0} refused the connection; check the port, and that the broker is running")]
    Refused(Address),
    #[error("{0} does not accept a connection in time; check the address, and any firewall or VPN")]
    Unreachable(Address),
    #[error("{0} accepted the connection but does not answer; check that it is a Kafka listener")]
    Silent(Address),
    #[error("{0} answered with TLS; set security.protocol=SSL, or SASL_SSL if it needs a login")]
    TlsExpected(Address),
    #[error(
        "{0} is Kafka, but does not speak TLS; give the port of a TLS listener, \
         or set security.protocol=PLAINTEXT (SASL_PLAINTEXT with a login)"
    )]
    TlsUnwanted(Address),
    /// One side will not take the other's certificate, or its kind of TLS. This and the next four are worded
    /// where the user's names for the settings are known.
    #[error("{0}")]
    Tls(String),
    /// It may be a refusal, or a broker that is stopping.
    #[error("{0}")]
    TlsCutOff(String),
    #[error("{0}")]
    Login(String),
    #[error("{0}")]
    LoginCutOff(String),
    #[error("{0}")]
    Token(String),
    #[error("{0} answered, but not as Kafka does; check the port")]
    NotKafka(Address),
    #[error(
        "{0} closed the connection without an answer; it may expect TLS, not be Kafka, \
         or forward to a broker that is down"
    )]
    HungUp(Address),
    #[error(
        "{0} is Kafka, but hung up on the first request, as a listener that needs a SASL login \
         does; set security.protocol={1}, with sasl.mechanism and your credentials"
    )]
    LoginExpected(Address, &'static str),
    #[error(
        "{0} takes no SASL login; give the port of a SASL listener, \
         or set security.protocol=SSL (PLAINTEXT if it has no TLS)"
    )]
    LoginUnwanted(Address),
    #[error("{0} is a Kafka controller; give the address of a broker's listener")]
    Controller(Address),
    #[error("{0} knows of no broker yet; try again once the cluster has started")]
    Starting(Address),
    #[error("the brokers at these addresses now belong to another cluster; start hopline again")]
    OtherCluster,
    #[error("the connection to {0} failed: {1}")]
    Io(Address, String),
    #[error("{0} is too old or too new: it offers no version of {1} that hopline speaks")]
    Unsupported(Address, String),
    #[error("{0} needs Kafka {1} or later")]
    TooOld(&'static str, &'static str),
    #[error("cannot talk to {0}: {1}")]
    Wire(Address, WireError),
    /// A broker has failed for so long that it is not tried for a while.
    #[error("broker {0} cannot be reached at its advertised address: {1}")]
    Down(i32, Box<Fault>),
    #[error("a partition of __consumer_offsets has no leader; bring its brokers back")]
    NoCoordinator,
    #[error("the broker gave no answer about it")]
    Unanswered,
    #[error("over 256 MiB of markers and aborted records lie ahead; `hopline inspect` reads them all")]
    TooMuchAborted,
    #[error("its leader no longer has these offsets; the log was truncated or recreated, so run again")]
    Truncated,
    #[error("another producer's open transaction, from offset {0}, hides its end; `hopline inspect --topic` names it")]
    Undecided(i64),
    #[error("{}", explain(*.0))]
    Kafka(ResponseError),
}

impl Fault {
    pub(crate) fn check(error_code: i16) -> Result<(), Self> {
        ResponseError::try_from_code(error_code).map_or(Ok(()), |error| Err(Self::Kafka(error)))
    }

    pub(crate) fn io(address: &Address, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let address = address.clone();
        match error.kind() {
            ConnectionRefused => Self::Refused(address),
            UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe => Self::HungUp(address),
            _ => Self::Io(address, error.to_string()),
        }
    }

    /// Whether asking again at once would only get the same answer.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Tls(_) | Self::TlsUnwanted(_) | Self::Login(_) | Self::LoginUnwanted(_))
    }

    /// Whether a topic is missing or closed to us.
    pub fn concerns_topic(&self) -> bool {
        use ResponseError::{InvalidTopicException, TopicAuthorizationFailed, UnknownTopicOrPartition};
        matches!(self, Self::Kafka(InvalidTopicException | TopicAuthorizationFailed | UnknownTopicOrPartition))
    }

    /// How long after it first appeared this may still clear by itself.
    fn patience(&self) -> Duration {
        use ResponseError::{LeaderNotAvailable, UnknownTopicOrPartition};
        match self {
            Self::Kafka(UnknownTopicOrPartition | LeaderNotAvailable) => PROPAGATION_TIME,
            Self::NoCoordinator => PROPAGATION_TIME,
            Self::Kafka(error) if !error.is_retriable() => Duration::ZERO,
            Self::TooOld(..) => Duration::ZERO,
            Self::Unsupported(..) | Self::Wire(..) | Self::Down(..) | Self::OtherCluster => Duration::ZERO,
            _ if self.is_refusal() => Duration::ZERO,
            _ => FAILOVER_TIME,
        }
    }
}

fn explain(error: ResponseError) -> String {
    use ResponseError::*;
    let known = match error {
        TopicAuthorizationFailed => "access is denied; grant Read and Describe on the topic",
        GroupAuthorizationFailed => "access is denied; grant Describe on the group",
        TransactionalIdAuthorizationFailed => "access to the transactional id is denied; see hopline doctor",
        ClusterAuthorizationFailed => "access to the cluster is denied; see hopline doctor",
        UnknownTopicOrPartition => "it does not exist; check the name",
        LeaderNotAvailable => "it has no leader; bring a broker with one of its replicas back",
        _ => return format!("the broker answered {error} (error {})", error.code()),
    };
    known.to_owned()
}

/// The backoff of one operation that keeps failing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retry {
    since: Option<Instant>,
    pause: Duration,
}

impl Retry {
    /// How long to pause before the next attempt, or `None` to give up.
    pub fn after(&mut self, fault: &Fault, now: Instant) -> Option<Duration> {
        let since = *self.since.get_or_insert(now);
        self.pause = (self.pause * 2).clamp(BACKOFF_MIN, BACKOFF_MAX);
        (now - since < fault.patience()).then_some(self.pause)
    }

    /// Pauses if any of `faults` is worth another attempt, and says whether one is.
    pub async fn pause<'a>(&mut self, faults: impl IntoIterator<Item = &'a Fault>) -> bool {
        let most_hopeful = faults.into_iter().max_by_key(|fault| fault.patience());
        match most_hopeful.and_then(|fault| self.after(fault, Instant::now())) {
            Some(pause) => {
                tokio::time::sleep(pause).await;
                true
            }
            None => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_grows_and_ends_by_the_kind_of_fault() {
        let start = Instant::now();
        let mut retry = Retry::default();
        let mut after = |error, seconds| {
            let pause = retry.after(&Fault::Kafka(error), start + Duration::from_secs(seconds));
            pause.map(|pause| pause.as_millis())
        };
        assert_eq!(after(ResponseError::NotLeaderOrFollower, 0), Some(25));
        assert_eq!(after(ResponseError::NotLeaderOrFollower, 29), Some(50));
        assert_eq!(after(ResponseError::NotLeaderOrFollower, 30), None);
        assert_eq!(after(ResponseError::LeaderNotAvailable, 3), None);
        assert_eq!(after(ResponseError::TopicAuthorizationFailed, 0), None);
    }
}
