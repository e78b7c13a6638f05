//! Tests on `hopline broker`. They need no Java, Python or Chromium.

mod broker;
mod demo;
mod recovery;

fn hopline() -> testbed::Hopline {
    testbed::Hopline::new(env!("CARGO_BIN_EXE_hopline"))
}
