//! What kafka-get-offsets and kafka-transactions do once their flags are read. Errors are the text that they print.

pub mod get_offsets;
mod java;
mod pattern;
pub mod transactions;
