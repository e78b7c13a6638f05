//! The tests that need real Apache Kafka. `cargo xtask test` runs them against one shared three-broker cluster,
//! side by side, so each takes its topic and group names from `testbed::unique`.

mod alarms;
mod api;
mod brokers;
mod browser;
mod conformance;
mod demo;
mod dump_log;
mod flink;
mod gateway;
mod inspect;
mod library;
mod monitoring;
mod outbox;
mod program;
mod reader;
mod security;
mod serve;
mod system;
mod tools;
mod why;
