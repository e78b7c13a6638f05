//! One connection's logins: SaslHandshake (key 17), SaslAuthenticate (key 36), and the end of a session (KIP-368).

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hopline_cluster::Address;
use hopline_wire::{RequestFrame, encode_response};
use kafka_protocol::ResponseError::{IllegalSaslState, SaslAuthenticationFailed, UnsupportedSaslMechanism};
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::guard::LOGIN_TIME_MAX;
use super::identity::Grant;
use super::mechanism::Mechanism;
use super::options::Mode;
use super::{Guard, Identity, Refusal, scram};

const HANDSHAKE: i16 = ApiKey::SaslHandshake as i16;
const AUTHENTICATE: i16 = ApiKey::SaslAuthenticate as i16;
const API_VERSIONS: i16 = ApiKey::ApiVersions as i16;

/// Room for a token that lists many groups.
const FRAME_BYTES_MAX: usize = 64 << 10;
/// Slows guessing, as on a broker.
const FAILURE_DELAY: Duration = Duration::from_millis(100);

pub struct Login {
    guard: Arc<Guard>,
    deadline: Instant,
    server_name: Option<String>,
    /// That of the first handshake, which later ones must repeat.
    mechanism: Option<Mechanism>,
    exchange: Option<Exchange>,
    grant: Option<Grant>,
    session_end: Option<Instant>,
}

/// A login that is under way.
struct Exchange {
    mechanism: Mechanism,
    /// After a handshake of version 0, messages come with no header.
    is_bare: bool,
    challenged: Option<scram::Challenged>,
}

pub struct Reply {
    /// With its size.
    pub frame: Bytes,
    pub then_close: Option<Refusal>,
}

impl Login {
    /// A certificate's name counts only where no SASL login is asked for.
    pub(super) fn new(
        guard: &Arc<Guard>,
        deadline: Instant,
        certified: Option<String>,
        server_name: Option<String>,
    ) -> Result<Self, Refusal> {
        let grant = guard.options.mechanisms.is_empty().then(|| guard.grant(certified)).transpose()?;
        Ok(Self {
            guard: guard.clone(),
            deadline,
            server_name,
            mechanism: None,
            exchange: None,
            grant,
            session_end: None,
        })
    }

    pub fn identity(&self) -> Option<&Arc<Identity>> {
        self.grant.as_ref().map(|grant| &grant.identity)
    }

    /// The limit on a request until the client has logged in.
    pub fn frame_bytes_max(&self) -> Option<usize> {
        self.grant.is_none().then_some(FRAME_BYTES_MAX)
    }

    /// When to close the connection, until the client has logged in.
    pub fn deadline(&self) -> Option<Instant> {
        self.grant.is_none().then_some(self.deadline)
    }

    /// The host that the client dialled, if TLS told.
    pub fn server_name(&self) -> Option<&str> {
        self.server_name.as_deref()
    }

    /// Whether a frame, given without its size, is for [`Login::answer`]. If not, it may be served.
    pub fn claims(&self, frame: &[u8]) -> Result<bool, Refusal> {
        match frame.first_chunk().copied().map(i16::from_be_bytes) {
            _ if self.exchange.as_ref().is_some_and(|exchange| exchange.is_bare) => Ok(true),
            Some(HANDSHAKE | AUTHENTICATE) => Ok(true),
            Some(API_VERSIONS) => Ok(false),
            _ if self.grant.is_none() => Err(Refusal::NoLogin),
            _ if self.exchange.is_some() => Err(Refusal::OutOfTurn),
            _ if self.session_end.is_some_and(|end| Instant::now() > end) => Err(Refusal::Expired),
            _ => Ok(false),
        }
    }

    /// Clients give up on a login that is answered with an error. So when the fault is not theirs there is no answer,
    /// and they connect again.
    pub async fn answer(&mut self, frame: Bytes, brokers: &[Address]) -> Result<Reply, Refusal> {
        if frame.len() > FRAME_BYTES_MAX {
            return Err(Refusal::Denied("it sent a message of over 64 KiB".to_owned()));
        }
        if self.exchange.as_ref().is_some_and(|exchange| exchange.is_bare) {
            let message = self.step(&frame, brokers).await?;
            let frame = [&(message.len() as u32).to_be_bytes(), message.as_bytes()].concat().into();
            return Ok(Reply { frame, then_close: None });
        }
        let frame = RequestFrame::new(frame)?;
        if frame.api_key() == HANDSHAKE { self.handshake(&frame) } else { self.authenticate(&frame, brokers).await }
    }

    fn handshake(&mut self, frame: &RequestFrame) -> Result<Reply, Refusal> {
        let (_, request) = frame.decode::<SaslHandshakeRequest>()?;
        let offered = &self.guard.options.mechanisms;
        let failure = match offered.iter().copied().find(|ours| ours.name() == request.mechanism.as_str()) {
            _ if offered.is_empty() => Some((IllegalSaslState, Refusal::LoginUnwanted)),
            _ if self.exchange.is_some() => Some((IllegalSaslState, Refusal::OutOfTurn)),
            None => Some((UnsupportedSaslMechanism, Refusal::Mechanism(request.mechanism.chars().take(40).collect()))),
            Some(mechanism) if *self.mechanism.get_or_insert(mechanism) != mechanism => {
                Some((IllegalSaslState, Refusal::Changed))
            }
            Some(mechanism) => {
                self.exchange = Some(Exchange { mechanism, is_bare: frame.version() == 0, challenged: None });
                None
            }
        };
        let (error, then_close) = failure.unzip();
        let response = SaslHandshakeResponse::default()
            .with_error_code(error.map_or(0, |error| error.code()))
            .with_mechanisms(offered.iter().map(|mechanism| mechanism.name().into()).collect());
        let frame = encode_response::<SaslHandshakeRequest>(&response, frame.version(), frame.correlation_id())?;
        Ok(Reply { frame, then_close })
    }

    async fn authenticate(&mut self, frame: &RequestFrame, brokers: &[Address]) -> Result<Reply, Refusal> {
        let (_, request) = frame.decode::<SaslAuthenticateRequest>()?;
        let response = SaslAuthenticateResponse::default();
        let (response, then_close) = match self.step(&request.auth_bytes, brokers).await {
            Ok(message) => {
                let lifetime = self.grant.as_ref().filter(|_| self.exchange.is_none()).and_then(|grant| grant.lifetime);
                // Clients count in nanoseconds, so a token that ends in centuries would overflow them.
                let ms = lifetime.map_or(0, |lifetime| lifetime.as_millis().clamp(1, i32::MAX as u128) as i64);
                (response.with_auth_bytes(message.into()).with_session_lifetime_ms(ms).with_error_message(None), None)
            }
            Err(refusal) => {
                let (error, said) = match refusal {
                    Refusal::Denied(_) => (SaslAuthenticationFailed, "Authentication failed: invalid credentials"),
                    Refusal::Changed => (SaslAuthenticationFailed, "A connection cannot change its principal"),
                    Refusal::OutOfTurn => (IllegalSaslState, "SaslAuthenticate must follow a SaslHandshake"),
                    _ => return Err(refusal),
                };
                (response.with_error_code(error.code()).with_error_message(Some(said.into())), Some(refusal))
            }
        };
        let frame = encode_response::<SaslAuthenticateRequest>(&response, frame.version(), frame.correlation_id())?;
        Ok(Reply { frame, then_close })
    }

    /// The answer to one message. After a failure nothing is served, whatever was granted before.
    async fn step(&mut self, message: &[u8], brokers: &[Address]) -> Result<String, Refusal> {
        let result = timeout(LOGIN_TIME_MAX, self.advance(message, brokers)).await.unwrap_or(Err(Refusal::Slow));
        if result.is_err() {
            self.grant = None;
            sleep(FAILURE_DELAY).await;
        }
        result
    }

    async fn advance(&mut self, message: &[u8], brokers: &[Address]) -> Result<String, Refusal> {
        let mut exchange = self.exchange.take().ok_or(Refusal::OutOfTurn)?;
        let malformed = || Refusal::Denied("its message is malformed".to_owned());
        let message = str::from_utf8(message).map_err(|_| malformed())?;
        let (mut grant, answer) = match (exchange.mechanism, exchange.challenged.take()) {
            (Mechanism::Scram(hash), None) => {
                let (nonce, salt) = (Uuid::new_v4().simple().to_string(), Uuid::new_v4().into_bytes());
                let (challenged, challenge) = scram::challenge(hash, message, &nonce, &salt).ok_or_else(malformed)?;
                self.exchange = Some(Exchange { challenged: Some(challenged), ..exchange });
                return Ok(challenge);
            }
            (_, Some(challenged)) => self.check_proof(challenged, message.to_owned()).await?,
            (mechanism, None) => (self.guard.check(mechanism, message)?, String::new()),
        };
        if self.guard.mode != Mode::Shared {
            grant = grant.confirmed(brokers).await?;
        }
        self.session_end = grant.lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime));
        match &mut self.grant {
            Some(earlier) => earlier.renew(grant)?,
            None => self.grant = Some(grant),
        }
        Ok(answer)
    }

    /// An unknown user costs the same work as a known one, and neither holds up other clients' records.
    async fn check_proof(&self, challenged: scram::Challenged, proof: String) -> Result<(Grant, String), Refusal> {
        let (users, user) = (self.guard.users(), challenged.user.clone());
        let verify = move || {
            let password = users.password(&challenged.user);
            challenged.verify(&proof, password.unwrap_or_default()).filter(|_| password.is_some())
        };
        let signature = tokio::task::spawn_blocking(verify).await.ok().flatten();
        let signature = signature.ok_or_else(|| self.guard.wrong_password(&user))?;
        Ok((self.guard.grant(Some(user))?, signature))
    }
}
