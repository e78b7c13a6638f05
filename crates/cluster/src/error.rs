use std::path::PathBuf;

use crate::brokers::Fault;
use crate::settings::Origin;

/// Why nothing could be read at all. What spoils only a part is a [`Problem`](crate::Problem).
///
/// No message holds the value of a setting that may be a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("no broker address: pass -b HOST:PORT, or a file with bootstrap.servers to -F")]
    NoBootstrap,
    #[error("{origin}: {reason}; write HOST:PORT, or [ADDRESS]:PORT for IPv6")]
    BadAddress { origin: Origin, reason: String },
    #[error("cannot read the settings in {}: {reason}", path.display())]
    SettingsFile { path: PathBuf, reason: String },
    #[error("-X takes KEY=VALUE, but argument {position} to -X has no '=' after its key")]
    BadOverride { position: usize },
    #[error("{origin}: unknown setting {key:?}; {}", match suggestion {
        Some(known) => format!("did you mean {known}?"),
        None => "-X takes the settings of Kafka's clients, such as bootstrap.servers".to_owned(),
    })]
    UnknownSetting { origin: Origin, key: String, suggestion: Option<&'static str> },
    #[error("{origin}: {key} {reason}")]
    Setting { origin: Origin, key: String, reason: String },
    #[error("cannot connect to Kafka: {}", join(.0))]
    Bootstrap(Vec<Fault>),
    #[error(
        "{bootstrap} answered, but no broker can be reached at the address that it advertises; \
         make advertised.listeners reachable from here, or use another listener: {}",
        join(faults)
    )]
    Advertised { bootstrap: String, faults: Vec<Fault> },
    #[error("cannot get the list of topics: {0}")]
    Metadata(Fault),
    #[error(transparent)]
    LogDir(#[from] hopline_segment::Error),
    #[error("a scan needs at least one visitor")]
    NoVisitors,
}

/// The first few faults, since a large cluster fails in the same way many times.
fn join(faults: &[Fault]) -> String {
    const SHOWN: usize = 3;
    let mut parts: Vec<_> = faults.iter().take(SHOWN).map(Fault::to_string).collect();
    if faults.len() > SHOWN {
        parts.push(format!("and {} more", faults.len() - SHOWN));
    }
    parts.join(" | ")
}
