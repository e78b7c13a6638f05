//! The way to one broker: connects when needed, and stops waiting for one that stays down.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Fault;
use super::connection::Connection;
use super::dial::{Dialer, Steps};
use super::fault::FAILOVER_TIME;
use crate::Address;

/// For a broker that never answered: more likely a wrong advertised address than a restart.
const FIRST_CONTACT_TIME: Duration = Duration::from_secs(4);
/// How long a broker that was given up on is left alone.
const REST_TIME: Duration = Duration::from_secs(60);
/// How long a broker that refused our login or certificate is left alone. Many failures can lock an account.
const REFUSAL_REST_TIME: Duration = Duration::from_secs(5);

pub struct Link {
    pub address: Address,
    node: i32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest connection, open or not.
    connection: Option<Arc<Connection>>,
    /// Why dialling fails, and when to give up on it.
    outage: Option<(Fault, Instant)>,
    /// Why the broker turned us away, and when to ask again.
    refusal: Option<(Fault, Instant)>,
}

impl Link {
    pub fn new(node: i32, address: Address) -> Self {
        Self { address, node, state: Mutex::default() }
    }

    pub async fn connection(&self, dialer: &Dialer) -> Result<Arc<Connection>, Fault> {
        let mut state = self.state.lock().await;
        if let Some(open) = state.connection.as_ref().filter(|c| !c.is_closed()) {
            return Ok(open.clone());
        }
        let now = Instant::now();
        if let Some((fault, _)) = state.refusal.as_ref().filter(|(_, until)| now < *until) {
            return Err(fault.clone());
        }
        let give_up_at = match &state.outage {
            Some((_, at)) if now < *at => *at,
            Some((fault, at)) if now < *at + REST_TIME => {
                return Err(Fault::Down(self.node, Box::new(fault.clone())));
            }
            _ if state.connection.is_some() => now + FAILOVER_TIME,
            _ => now + FIRST_CONTACT_TIME,
        };
        let dialled = dialer.dial(&self.address, &mut Steps::new()).await.map(Arc::new);
        match &dialled {
            Ok(connection) => (state.connection, state.outage) = (Some(connection.clone()), None),
            // The broker is not down for want of a token, and must not be given up on.
            Err(fault) if fault.is_refusal() || matches!(fault, Fault::Token(_)) => {
                (state.refusal, state.outage) = (Some((fault.clone(), Instant::now() + REFUSAL_REST_TIME)), None);
            }
            Err(fault) => state.outage = Some((fault.clone(), give_up_at)),
        }
        dialled
    }
}
