//! The `hopline` program on what real clients wrote to real brokers.

mod backlog;
mod bad_records;
mod correlation;
mod endings;
mod large_cluster;
mod no_false_drops;
mod outputs;
mod pipeline;
mod spilling;
mod under_load;
mod worked_example;

use std::ops::Range;
use std::path::{Path, PathBuf};

use testbed::{Record, Service, now_ms};

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");

/// Inside the default `--from`, and far past the default deadline.
fn an_hour_ago() -> i64 {
    now_ms() - 3_600_000
}

/// Sends `orders` to a partition of `placed`, a second apart from `start_ms`.
fn place(intake: &Service, orders: Range<usize>, partition: i32, start_ms: i64) -> Vec<Record> {
    orders.map(|order| intake.send(Record::order(order, "placed", partition, start_ms + 1000 * order as i64))).collect()
}

/// A row `order-N TEXT` for each of `orders`.
fn keyed(orders: impl IntoIterator<Item = usize>, text: &str) -> Vec<String> {
    orders.into_iter().map(|order| format!("order-{order} {text}")).collect()
}

fn java_source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/program").join(name)
}
