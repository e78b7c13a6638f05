//! The store against a model, and against damage.
