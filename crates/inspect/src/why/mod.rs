//! Says why a consumer group is not moving.

mod judge;

pub use judge::{Verdict, judge};
