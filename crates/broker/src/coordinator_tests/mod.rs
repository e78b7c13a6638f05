//! Both coordinators, driven through real frames on a real store.
//!
//! A script has a row for each step: who, what, and after the bar the answer. Up to the first row that passes time or
//! restarts the broker, the answers are those that Apache Kafka 4.4 gives.

mod groups;
mod limits;
mod members;
mod producers;
mod recovery;
mod transactions;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hopline_runtime::clock_ms;
use hopline_wire::{decode_response, encode_request, split_response};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use tempfile::TempDir;

use crate::api::{self, Handle};
use crate::node::{Node, State};
use crate::store::{Defaults, Producer, Store};

const NEWEST: i16 = 9;

/// A broker with one topic of two partitions. The group and the transactional id have the topic's name.
struct World {
    node: Option<Arc<Node>>,
    dir: TempDir,
    name: StrBytes,
    /// Each request goes in the served version that is nearest.
    version: i16,
    members: HashMap<String, members::Member>,
    producers: HashMap<String, Producer>,
}

fn check(script: &str) -> World {
    let mut world = World::new(NEWEST);
    world.check(script);
    world
}

impl World {
    fn new(version: i16) -> World {
        let (dir, members, producers) = (TempDir::new().unwrap(), HashMap::new(), HashMap::new());
        let mut world = World { node: None, dir, name: "orders".into(), version, members, producers };
        world.restart();
        world.create_topic();
        world
    }

    fn check(&mut self, script: &str) {
        for row in script.lines().map(str::trim).filter(|row| !row.is_empty()) {
            let (step, expected) = row.split_once('|').unwrap_or((row, ""));
            assert_eq!(self.step(step), expected.trim(), "version {}: {row}", self.version);
        }
    }

    fn step(&mut self, step: &str) -> String {
        match Vec::from_iter(step.split_whitespace())[..] {
            ["after", seconds] => self.node().lock().tick(clock_ms() + seconds.parse::<i64>().unwrap() * 1000).unwrap(),
            ["restart"] => self.restart(),
            ["recreate"] => {
                self.call(DeleteTopicsRequest::default().with_topic_names(vec![self.topic()]), 4);
                self.create_topic();
            }
            [who, verb, ref rest @ ..] if who.starts_with('p') => return self.producer_step(who, verb, rest),
            [who, verb, ref rest @ ..] => return self.member_step(who, verb, rest),
            _ => panic!("no such step: {step}"),
        }
        String::new()
    }

    /// As after a crash: the store is not closed.
    fn restart(&mut self) {
        self.members.values_mut().for_each(|member| member.waiting = None);
        self.node = None;
        let defaults = Defaults { partitions: 1, segment_bytes: 64 << 20, retention_bytes: 1 << 30 };
        let state = State::recover(Store::open(self.dir.path(), defaults).unwrap(), clock_ms()).unwrap();
        self.node = Some(Arc::new(Node::new("localhost".into(), 9092, state)));
    }

    fn create_topic(&self) {
        let topic = CreatableTopic::default().with_name(self.topic()).with_num_partitions(2).with_replication_factor(1);
        assert_eq!(self.call(CreateTopicsRequest::default().with_topics(vec![topic]), 4).topics[0].error_code, 0);
    }

    fn node(&self) -> &Arc<Node> {
        self.node.as_ref().unwrap()
    }

    fn topic(&self) -> TopicName {
        self.name.clone().into()
    }

    fn version<R: Handle>(&self) -> i16 {
        self.version.clamp(*R::SERVED.start(), *R::SERVED.end())
    }

    fn ask<R: Handle>(&self, request: R) -> R::Response {
        self.call(request, self.version::<R>())
    }

    fn call<R: Handle>(&self, request: R, version: i16) -> R::Response {
        self.send(request, version).now_or_never().expect("the answer does not wait")
    }

    fn send<R: Handle>(&self, request: R, version: i16) -> LocalBoxFuture<'static, R::Response> {
        let frame = encode_request(&request, version, 1, "client").unwrap();
        let answer = api::answer(self.node().clone(), ([127, 0, 0, 1], 1).into(), frame.slice(4..));
        Box::pin(async move {
            let (_, body) = split_response::<R>(answer.await.unwrap().unwrap().slice(4..), version).unwrap();
            decode_response::<R>(body, version).unwrap()
        })
    }
}

fn or_error(code: i16, answer: impl ToString) -> String {
    ResponseError::try_from_code(code).map_or(answer.to_string(), |error| format!("{error:?}"))
}

fn outcomes(codes: impl Iterator<Item = i16>) -> String {
    Vec::from_iter(codes.map(|code| or_error(code, "ok"))).join(" ")
}
