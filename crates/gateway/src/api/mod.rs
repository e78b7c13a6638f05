//! One module for each way of answering.

pub mod coordinator;
pub mod fetch;
pub mod metadata;
pub mod produce;
pub mod routed;
pub mod versions;
