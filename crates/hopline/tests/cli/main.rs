//! Tests of the `hopline` program that need no Kafka.

mod bad_input;
mod config;
mod dump_log;
mod inspect;
mod java_library;
mod keys;
mod orders_sample;

use std::path::PathBuf;

use testbed::Hopline;

const ORDERS_ROUTE: &str = "orders: placed > enrich > enriched|orders-dlq! > ship > shipped > notify";

fn hopline() -> Hopline {
    Hopline::new(env!("CARGO_BIN_EXE_hopline"))
}

fn orders_dir() -> PathBuf {
    testbed::workspace_dir().join("samples/orders")
}

/// The program on the sample that `cargo xtask sample` wrote.
fn on_orders() -> Hopline {
    hopline().with(&["--log-dir", orders_dir().to_str().unwrap()])
}
