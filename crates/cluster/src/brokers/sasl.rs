//! SaslHandshake (key 17) and SaslAuthenticate (key 36): carries a login, first or repeated, over a connection.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::io::AsyncWrite;
use tokio::time::Instant;

use super::Fault;
use super::carrier::Writer;
use super::connection::Call;
use crate::login::{Credentials, Session, Ticket};

impl Call for SaslHandshakeRequest {
    /// After version 0 the messages go unframed, and a refusal gives no reason.
    const SPOKEN: RangeInclusive<i16> = 1..=1;
}

impl Call for SaslAuthenticateRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=2;
}

pub async fn log_in(
    writer: &mut Writer<impl AsyncWrite + Unpin>,
    credentials: &Credentials,
    ticket: &Ticket,
) -> Result<Session, Fault> {
    let address = writer.address().clone();
    let hello = SaslHandshakeRequest::default().with_mechanism(credentials.mechanism().into());
    let answer = writer.call(&hello).await.map_err(|fault| match fault {
        Fault::Unsupported(..) => Fault::LoginUnwanted(address.clone()),
        fault => fault,
    })?;
    match ResponseError::try_from_code(answer.error_code) {
        None => {}
        Some(ResponseError::IllegalSaslState) => return Err(Fault::LoginUnwanted(address)),
        Some(ResponseError::UnsupportedSaslMechanism) => {
            return Err(credentials.not_enabled(&address, answer.mechanisms.iter().map(|name| name.as_str())));
        }
        Some(error) => return Err(Fault::Kafka(error)),
    }

    let failed = |error| credentials.failed(&address, ticket, error);
    let (mut exchange, mut message) = credentials.begin(ticket).map_err(failed)?;
    loop {
        let asked = Instant::now();
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let answer = writer.call(&request).await.map_err(|fault| match (exchange.objection(), fault) {
            (Some(reason), _) => credentials.refused(&address, ticket, reason),
            (None, Fault::HungUp(_)) => credentials.cut_off(&address),
            (None, fault) => fault,
        })?;
        if answer.error_code != 0 {
            let reason = exchange.objection().or(answer.error_message.as_deref());
            return Err(credentials.refused(&address, ticket, reason.unwrap_or("it gave no reason")));
        }
        match exchange.step(&answer.auth_bytes).map_err(failed)? {
            Some(next) => (exchange, message) = next,
            None => return Ok(Session::new(answer.session_lifetime_ms, asked, Instant::now())),
        }
    }
}
