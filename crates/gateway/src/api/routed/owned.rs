//! Calls whose items each belong to one broker. If that is the same for all, the call and its answer pass as they are.
//!
//! A cached route may be older than what the client knows, and not every client retries. So an item that its broker
//! disowns, or that could not be sent, is looked up afresh, and goes once more if it has moved. One whose outcome is
//! unknown is left to the client.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use futures_util::future::try_join_all;
use hopline_cluster::raw;
use hopline_wire::Value;
use kafka_protocol::ResponseError::NotCoordinator;

use super::message::{Message, error_code};
use super::owner::{self, Owner, Place};
use super::send;
use super::shape::{Id, List, Shape, Side, WHOLE};
use super::table::{By, Row, TXN_OFFSET_COMMIT};
use crate::client::Client;
use crate::error::Refusal;
use crate::frame::Frame;
use crate::view::NODE;

/// In a call that is split.
const ITEMS_MAX: usize = 100_000;

pub struct Call<'a> {
    pub client: &'a Client,
    pub message: &'a Message,
    pub row: &'static Row,
    pub by: By,
}

/// The answer to one part.
struct Part {
    /// The broker's frame, while it says the same as `body`.
    frame: Option<Bytes>,
    /// Null if there was no need to read the frame.
    body: Value,
    may_repeat: bool,
}

impl Call<'_> {
    pub async fn answer(&self) -> Result<Frame, Refusal> {
        let (mut request, mut shape) = (self.message.body()?, Shape::new(self.split_by()));
        if let By::Field(_, field) = self.by {
            // It goes whole and may wait for minutes, so the rest need not be kept.
            request = Value::from([(field, request.get(field).clone())]);
        }
        let items = shape.items(&request, Side::Request);
        if items.len() > ITEMS_MAX {
            let name = self.message.name();
            return Err(Refusal::Other(format!("{name} asks about more than {ITEMS_MAX} things; send several")));
        }
        let is_mirror = self.client.shared.view.is_mirror();
        let owners = Vec::from_iter(items.iter().map(|item| self.by.owner(self.split_by(), item, is_mirror)));
        let places = self.locate(&owners).await;
        let first = Vec::from_iter(items.iter().map(|item| item.id).zip(places));
        let mut parts = self.ask(&request, &mut shape, &first, true).await?;

        let (mut disowned, mut repeatable) = (HashSet::new(), HashSet::new());
        for part in &parts {
            let ids = self.disowned(&mut shape, &part.body);
            repeatable.extend(ids.iter().filter(|_| part.may_repeat).copied());
            disowned.extend(ids);
        }
        let sent = first.iter().zip(&owners).filter(|((_, place), _)| matches!(place, Place::Broker(_)));
        sent.clone()
            .filter(|((id, _), _)| disowned.contains(id))
            .for_each(|(_, owner)| send::forget(self.client, owner));
        let (before, owners): (Vec<(Id, Place)>, Vec<Owner>) =
            sent.filter(|((id, _), _)| repeatable.contains(id)).map(|(item, owner)| (*item, *owner)).unzip();
        let now = before.into_iter().zip(self.locate(&owners).await);
        let moved = now.filter(|((_, before), now)| now != before && matches!(now, Place::Broker(_)));
        let moved = Vec::from_iter(moved.map(|((id, _), now)| (id, now)));
        if !moved.is_empty() {
            let ids = HashSet::<Id>::from_iter(moved.iter().map(|(id, _)| *id));
            parts.retain_mut(|part| {
                part.frame = None;
                shape.retain(&mut part.body, Side::Answer, |id| !ids.contains(&id))
            });
            parts.extend(self.ask(&request, &mut shape, &moved, moved.len() == first.len()).await?);
        }

        match &parts[..] {
            [Part { frame: Some(frame), .. }] => Ok(self.message.relay(frame.clone())),
            _ => self.message.answer(&shape.merge(parts.into_iter().map(|part| part.body).collect())),
        }
    }

    /// In the mirror view a producer must hear that its group's coordinator has moved. librdkafka would keep the old
    /// id, and wait for it for ever once that broker is retired.
    async fn locate(&self, owners: &[Owner<'_>]) -> Vec<Place> {
        let places = send::locate(self.client, self.by, owners).await;
        let tells = self.row.key == TXN_OFFSET_COMMIT && self.client.shared.view.is_mirror();
        match places[..] {
            [Place::Broker(broker)] if tells && self.client.commits_elsewhere(broker) => {
                vec![Place::Nowhere(NotCoordinator.code().into())]
            }
            _ => places,
        }
    }

    fn split_by(&self) -> &'static [List] {
        if matches!(self.by, By::Field(..)) { &[] } else { self.row.lists }
    }

    fn disowned(&self, shape: &mut Shape, answer: &Value) -> Vec<Id> {
        let is_disowned = |entry: &Value| self.by.is_disowned_by(error_code(entry));
        if self.split_by().is_empty() {
            let items = Shape::new(self.row.lists).items(answer, Side::Answer);
            return Vec::from_iter(items.iter().any(|item| is_disowned(item.entry)).then_some(WHOLE));
        }
        shape.items(answer, Side::Answer).iter().filter(|item| is_disowned(item.entry)).map(|item| item.id).collect()
    }

    /// Sends each place its `items`, all at once. `are_all` tells whether the request has no others.
    async fn ask(
        &self,
        request: &Value,
        shape: &mut Shape,
        items: &[(Id, Place)],
        are_all: bool,
    ) -> Result<Vec<Part>, Refusal> {
        // An item that is named twice stays in one part, so that one broker can object.
        let mut places = BTreeMap::<Place, HashSet<Id>>::new();
        for (id, place) in BTreeMap::from_iter(items.iter().copied()) {
            places.entry(place).or_default().insert(id);
        }
        if are_all && places.len() <= 1 && !self.renames(places.keys().next()) {
            let place = places.into_keys().next().unwrap_or(Place::Any);
            return Ok(vec![self.exchange(place, request, self.message.frame.clone(), true).await?]);
        }
        let mut requests = Vec::new();
        for (place, ids) in places {
            let mut part = request.clone();
            shape.retain(&mut part, Side::Request, |id| ids.contains(&id));
            if let (Place::Broker(broker), true) = (place, self.renames(Some(&place))) {
                owner::rename(part.items_of_mut("Resources"), broker);
            }
            requests.push((place, self.message.with_body(&part)?, part));
        }
        try_join_all(requests.iter().map(|(place, frame, part)| self.exchange(*place, part, frame.clone(), false)))
            .await
    }

    /// Whether the broker stands for the single view's node. It answers only for its own id.
    fn renames(&self, place: Option<&Place>) -> bool {
        matches!((self.by, place), (By::Resource { .. }, Some(Place::Broker(_))))
            && !self.client.shared.view.is_mirror()
    }

    async fn exchange(&self, place: Place, request: &Value, frame: Bytes, is_whole: bool) -> Result<Part, Refusal> {
        let (client, key, wait) = (self.client, self.row.key, self.row.wait(request));
        let failed = |fault, may_repeat| -> Result<Part, Refusal> {
            let request = if is_whole { &self.message.body()? } else { request };
            Ok(Part { frame: None, body: self.message.failed(request, self.row.lists, fault), may_repeat })
        };
        let answer = match place {
            Place::Nowhere(fault) => return failed(fault, false),
            Place::Any => client.any(key, raw::Frame::bare(frame)).await,
            Place::Controller => send::to_controller(client, key, frame, wait).await,
            Place::Broker(broker) => send::to_broker(client, key, broker, frame, wait).await,
        };
        let mut part = match answer {
            Ok(frame) => {
                let body = if is_whole && !self.by.is_cached() { Value::Null } else { self.message.read(&frame)? };
                Part { frame: Some(frame), body, may_repeat: true }
            }
            Err(failure) => failed(self.by.unreachable(failure.maybe_sent), !failure.maybe_sent)?,
        };
        if self.renames(Some(&place)) {
            part.frame = None;
            owner::rename(part.body.items_of_mut("Results"), NODE);
        }
        Ok(part)
    }
}
