//! Real Apache Kafka, Postgres and clients for hopline's tests. Internal: not a public interface.
//!
//! [`Cluster`] starts brokers and owns them. [`Kafka`] is the address of a running cluster, with helpers
//! for its clients. Those helpers panic on failure, as a test would.

mod alarms;
mod balancer;
pub mod browser;
#[cfg(feature = "clients")]
mod clients;
mod cluster;
#[cfg(feature = "clients")]
mod collector;
#[cfg(feature = "clients")]
pub mod conformance;
mod daemon;
mod debezium;
#[cfg(feature = "clients")]
pub mod drivers;
mod embedded;
mod flink;
mod gateway;
mod http;
mod java;
mod kafka;
mod load;
#[cfg(feature = "clients")]
pub mod orders;
#[cfg(feature = "clients")]
mod placement;
mod ports;
mod postgres;
mod process;
mod program;
mod prometheus;
mod python;
#[cfg(feature = "clients")]
pub mod raw;
#[cfg(feature = "clients")]
mod report_topics;
#[cfg(feature = "clients")]
mod scope;
#[cfg(feature = "clients")]
pub mod secured;
mod serve;
#[cfg(feature = "clients")]
mod service;
#[cfg(feature = "clients")]
mod spare;
#[cfg(feature = "clients")]
pub mod tripwire;
mod wait;

pub use self::postgres::{Database, Postgres};
pub use alarms::Alarms;
pub use balancer::Balancer;
#[cfg(feature = "clients")]
pub use clients::{PATIENCE, send};
pub use cluster::{Cluster, ClusterOptions, ExtraListener};
#[cfg(feature = "clients")]
pub use collector::{Collector, Span, SpanLink};
pub use daemon::Daemon;
pub use debezium::{DEBEZIUM_VERSION, Debezium};
pub use embedded::Embedded;
pub use flink::{FLINK_VERSION, Flink, FlinkOptions, flink_jar};
pub use gateway::{Gateway, View};
pub use http::{Http, Response};
pub use java::{KAFKA_VERSION, java, java_of_kafka_3_4, kafka_jars, target_dir, workspace_dir};
pub use kafka::{Kafka, now_ms, unique};
pub use load::Load;
#[cfg(feature = "clients")]
pub use placement::Coordinator;
pub use process::{Process, output, require};
pub use program::{Answer, Hopline, REPORTS, Rows};
pub use prometheus::{Alertmanager, promtool};
pub use python::{confluent_python, python};
#[cfg(feature = "clients")]
pub use report_topics::ReportTopics;
pub use rustix::process::Signal;
#[cfg(feature = "clients")]
pub use scope::Scope;
#[cfg(feature = "clients")]
pub use secured::Secured;
pub use serve::Serve;
#[cfg(feature = "clients")]
pub use service::{PIPELINE, Record, Service};
#[cfg(feature = "clients")]
pub use spare::Spare;
pub use wait::wait_for;
