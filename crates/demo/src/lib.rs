//! The sample pipeline.
