//! Says why a consumer group is not moving.

mod ask;
mod explain;
mod judge;
mod reason;
#[cfg(test)]
mod tests;

pub use ask::{AbortError, Answer, Error, abort, ask};
pub use judge::{Verdict, judge};
pub use reason::{Culprit, Finding, Reason};
