//! Every call that needs only routing: groups, transactions, offsets and administration.
//!
//! A row of [`table`] says all that is particular to one. They are read by the schema table, so they pass in any
//! version that it has, with the tagged fields that it lacks.

mod fan;
mod message;
mod nodes;
mod owned;
mod owner;
mod send;
mod shape;
mod table;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use hopline_cluster::raw;
use hopline_wire::Value;
use tokio::sync::Semaphore;
use uuid::Uuid;

use self::message::Message;
use self::table::{By, Condition, ROWS, Route, Row};
use crate::client::Client;
use crate::error::Refusal;
use crate::frame::{Frame, Request};
use crate::routes::TopicKey;

/// Once decoded, a request takes up to fifty times its size. So those above this take turns.
const LARGE_BYTES: usize = 16 << 10;
static LARGE: Semaphore = Semaphore::const_new(2);

/// What some calls need in order to pass.
#[derive(Clone, Copy)]
pub struct Allowed {
    pub mirror: bool,
    /// Whether the brokers see the client's own login.
    pub own_login: bool,
    pub aborts: bool,
}

/// The keys and versions that pass.
pub fn offered(allowed: Allowed) -> Vec<(i16, RangeInclusive<i16>)> {
    let apis = ROWS.chunk_by(|a, b| a.key == b.key).filter(|rows| match rows[0].condition {
        Condition::Always => true,
        Condition::Mirror => allowed.mirror,
        Condition::OwnLogin => allowed.own_login,
        Condition::Aborts => allowed.aborts,
    });
    apis.filter_map(|rows| Some((rows[0].key, *rows[0].versions()?.start()..=*rows.last()?.versions()?.end())))
        .collect()
}

pub async fn answer(client: &Client, request: &Request) -> Result<Frame, Refusal> {
    let Some(row) = table::find(request.key, request.version) else {
        return Err(Refusal::Other(format!("API {} v{} does not pass the gateway", request.key, request.version)));
    };
    let message = Message::new(request)?;
    let stays_decoded =
        !matches!(row.route, Route::Owned(By::Field(..)) | Route::Any | Route::Viewed(_) | Route::Fan(_));
    let _turn = if stays_decoded && message.frame.len() > LARGE_BYTES { LARGE.acquire().await.ok() } else { None };
    // With no answer, the client is left as a broker that had gone would leave it.
    let lost = |failure: raw::Failure| Refusal::Other(format!("{} got no answer: {}", message.name(), failure.fault));
    let from_any = async || {
        message.body()?;
        client.any(row.key, raw::Frame::bare(message.frame.clone())).await.map_err(lost)
    };
    match row.route {
        Route::Owned(by) => owned::Call { client, message: &message, row, by }.answer().await,
        Route::Fan(listing) => {
            message.body()?;
            listing.answer(client, &message).await
        }
        Route::Any => Ok(message.relay(from_any().await?)),
        Route::Viewed(show) => {
            let mut answer = message.read(&from_any().await?)?;
            show(&client.shared.view, &mut answer);
            message.answer(&answer)
        }
        Route::Controller => {
            let body = message.body()?;
            let answer = send::to_controller(client, row.key, message.frame.clone(), row.wait(&body)).await;
            forget_changed(client, row, &body);
            Ok(message.relay(answer.map_err(lost)?))
        }
    }
}

fn forget_changed(client: &Client, row: &Row, request: &Value) {
    match row.key {
        table::UPDATE_FEATURES => client.shared.offer.refresh_soon(),
        table::DELETE_TOPICS => {
            let (routes, topics) = (client.routes(), request.get("Topics").items());
            let names = topics.iter().map(|topic| topic.get("Name")).chain(request.get("TopicNames").items());
            names.filter_map(Value::as_str).for_each(|name| routes.evict(&TopicKey::named(name)));
            for topic in topics {
                if let Value::Uuid(id) = topic.get("TopicId") {
                    routes.evict(&TopicKey::Id(Uuid::from_bytes(*id)));
                }
            }
        }
        _ => {}
    }
}
