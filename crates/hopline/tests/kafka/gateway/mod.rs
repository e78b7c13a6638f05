//! `hopline gateway` between real clients and real brokers.

mod admin;
mod bad_input;
mod clients;
mod fetch;
mod lifecycle;
mod produce;
mod security;
mod trace;
mod views;

pub use clients::Front;
use testbed::{Gateway, Hopline, Kafka, View};

fn hopline() -> Hopline {
    Hopline::new(env!("CARGO_BIN_EXE_hopline"))
}

/// A gateway in front of `upstream`, with further `arguments`.
#[track_caller]
fn start(upstream: &Kafka, view: View, arguments: &[&str]) -> Gateway {
    Gateway::start(&hopline().with(arguments), upstream, view)
}
