//! Times are epoch milliseconds. They come from outside, so arithmetic on them saturates.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const MINUTE_MS: i64 = 60_000;

/// The start of the minute that has `time_ms`.
pub fn minute(time_ms: i64) -> i64 {
    Window::MINUTE.start(time_ms).unwrap_or(time_ms)
}

pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// The record timestamps that are reported: `from` included, `to` excluded, none for no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub from: Option<i64>,
    pub to: Option<i64>,
}

impl Period {
    pub fn contains(self, time: i64) -> bool {
        self.from.is_none_or(|from| time >= from) && self.to.is_none_or(|to| time < to)
    }
}

/// Tumbling windows aligned to the epoch, or one window for everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window(Option<i64>);

impl Window {
    pub const ALL: Window = Window(None);
    pub const MINUTE: Window = Window(Some(MINUTE_MS));

    /// None when `length` is under a millisecond.
    pub fn of(length: Duration) -> Option<Window> {
        Some(millis(length)).filter(|ms| *ms > 0).map(|ms| Window(Some(ms)))
    }

    pub fn start(self, time: i64) -> Option<i64> {
        self.0.map(|length| time.saturating_sub(time.rem_euclid(length)))
    }

    pub fn end(self, start: Option<i64>) -> Option<i64> {
        Some(start?.saturating_add(self.0?))
    }
}
