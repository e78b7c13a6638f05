//! Trace headers for Kafka records, compatible with the Java isotope library.

#![warn(missing_docs)]

pub mod format;

pub use format::{Context, TraceId};
