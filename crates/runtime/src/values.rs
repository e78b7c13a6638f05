//! Times, durations and sizes as people type them.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    Start,
    EpochMs(i64),
    FromNowMs(i64),
}

impl Time {
    /// None for the start of the log.
    pub fn resolve(self, clock_ms: i64) -> Option<i64> {
        match self {
            Time::Start => None,
            Time::EpochMs(ms) => Some(ms),
            Time::FromNowMs(ms) => Some(clock_ms.saturating_add(ms)),
        }
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Time, Self::Err> {
        let text = text.trim();
        let ms = |text: &str| i64::try_from(humantime::parse_duration(text).ok()?.as_millis()).ok();
        let time = match text.split_at_checked(1) {
            _ if text.eq_ignore_ascii_case("start") => Some(Time::Start),
            _ if text.eq_ignore_ascii_case("now") => Some(Time::FromNowMs(0)),
            Some(("-", before)) => ms(before).map(|ms| Time::FromNowMs(-ms)),
            Some(("+", after)) => ms(after).map(Time::FromNowMs),
            _ => text
                .parse()
                .ok()
                .or_else(|| Some(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
                .map(Time::EpochMs),
        };
        time.ok_or("expected a time with its zone such as 2026-03-01T09:30:00Z, epoch milliseconds, -15m or start")
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text.trim()).map_err(|_| "expected a duration with its unit, such as 500ms, 60s or 2h")
}

/// The length of a window: none for a single one that holds everything.
pub fn window(text: &str) -> Result<Option<Duration>, &'static str> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(None);
    }
    let length = duration(text).ok().filter(|length| length.as_millis() > 0);
    length.map(Some).ok_or("expected `all`, or a duration of at least 1ms such as 10s or 1h")
}

/// A binary key.
pub fn hex(text: &str) -> Result<Vec<u8>, &'static str> {
    hex::decode(text.trim().trim_start_matches("0x")).map_err(|_| "expected pairs of hex digits, such as 00ff2a")
}

pub fn size(text: &str) -> Result<ByteSize, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|size: &ByteSize| size.0 > 0)
        .ok_or("expected a size above zero, such as 500MB or 2GiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_in_every_documented_form() {
        for (text, ms) in [
            ("1970-01-01T01:00:01.5+01:00", Some(1500)),
            ("1781291100000", Some(1_781_291_100_000)),
            ("-15m", Some(100_000)),
            ("+2s", Some(1_002_000)),
            ("Start", None),
        ] {
            assert_eq!(text.parse::<Time>().unwrap().resolve(1_000_000), ms, "{text}");
        }
        for text in ["", "15m", "-15", "2026-03-01T09:30:00", "yesterday", "é"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
