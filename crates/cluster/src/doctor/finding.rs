use std::fmt::Display;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub check: Check,
    pub subject: String,
    pub status: Status,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Lookup,
    Connection,
    Tls,
    Login,
    Broker,
    Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    Failed,
    Skipped,
    /// The cluster does not tell.
    Unknown,
}

impl Finding {
    pub(super) fn new(check: Check, subject: impl Into<String>, status: Status, detail: &str) -> Self {
        Self { check, subject: subject.into(), status, detail: detail.to_owned(), remedy: None }
    }

    /// Our errors read `cause; remedy`, with a peer's own words in brackets.
    pub(super) fn failed(check: Check, subject: impl Into<String>, error: &impl Display) -> Self {
        let message = error.to_string();
        let mut splits = message.match_indices("; ").map(|(at, gap)| (&message[..at], &message[at + gap.len()..]));
        let split = splits.find(|(cause, _)| cause.matches('(').count() <= cause.matches(')').count());
        let (cause, remedy) = split.unzip();
        Self {
            remedy: remedy.map(str::to_owned),
            ..Self::new(check, subject, Status::Failed, cause.unwrap_or(&message))
        }
    }
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lookup => "lookup",
            Self::Connection => "connection",
            Self::Tls => "tls",
            Self::Login => "login",
            Self::Broker => "broker",
            Self::Access => "access",
        }
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Unknown => "unknown",
        }
    }
}
