//! The tracing engine. Internal to hopline: its interface may change with any release.
//!
//! Each record becomes a small fact (`record`). The facts of one trace show which record descends
//! from which (`trace`). A verdict on each step of a route (`route`) is a pure function of that
//! evidence, a few look-ups and the state of partitions and groups (`judge`). Reports and journeys
//! are sums and views of those (`report`, `journey`). `analysis` runs all this once over a stretch of
//! the log, and `driver` feeds it from Kafka or from files. [`live`] runs it record by record, over a store.

mod analysis;
mod driver;
mod encoding;
mod error;
pub mod flink;
mod intake;
mod journey;
mod judge;
pub mod live;
mod names;
mod options;
mod record;
mod report;
mod rights;
mod route;
pub mod span;
mod spill;
#[cfg(test)]
mod tests;
mod time;
mod topics;
mod trace;

pub use analysis::{Analysis, Budget, Check, Coverage, Depth};
pub use driver::{Planned, Request};
pub use error::Error;
pub use hopline_runtime::clock_ms;
pub use intake::Intake;
pub use journey::{
    Found, Journey, JourneyRecord, JourneyStep, Place, RecordOutcome, StepState, UntracedRecord, Wanted,
};
pub use judge::{Reason, Standing};
pub use options::Options;
pub use record::{Correlate, Counts, KeySecret, Keys};
pub use report::{Kind, Report, Row, StuckRow, TOPIC_PREFIX, Table};
pub use rights::rights;
pub use route::{Leg, Route, RouteError};
pub use time::{Period, Window};
pub use topics::Pattern;
