//! Numbers, times and verdicts as people read them.

use hopline_journey::Reason;
use hopline_runtime::text;
use jiff::Timestamp;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Stands where there is no value.
pub const NONE: &str = "–";

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `noun` takes an s in the plural.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// In five characters or fewer, up to the trillions.
pub fn compact(number: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, unit) = units.into_iter().find(|(size, _)| number >= size * 0.9995).unwrap_or((1.0, ""));
    let digits = format!("{:.*}", usize::from(number / size < 99.95), number / size);
    format!("{}{unit}", digits.trim_end_matches(".0"))
}

/// In the unit in which a slow flow does not read as none.
pub fn rate(records: u64, seconds: f64) -> String {
    let per_second = records as f64 / seconds;
    let units = [(1.0, "s"), (60.0, "min"), (3600.0, "h")];
    match units.into_iter().find(|(length, _)| records == 0 || per_second * length >= 0.5) {
        Some((length, unit)) => format!("{}/{unit}", compact(per_second * length)),
        None if per_second < 0.1 / 86_400.0 => "<0.1/day".to_owned(),
        None => format!("{}/day", compact(per_second * 86_400.0)),
    }
}

/// Never rounds some to none, or most to all.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.01 => "<0.01%".to_owned(),
        percent if percent < 100.0 && percent > 99.99 => ">99.99%".to_owned(),
        percent => format!("{}%", format!("{percent:.2}").trim_end_matches('0').trim_end_matches('.')),
    }
}

pub fn latency(ms: Option<f64>) -> String {
    ms.map_or(NONE.to_owned(), |ms| text::duration(ms.round() as i64))
}

/// In UTC, by a `strftime` pattern.
pub fn clock(epoch_ms: i64, pattern: &str) -> String {
    Timestamp::from_millisecond(epoch_ms).map_or_else(|_| epoch_ms.to_string(), |at| at.strftime(pattern).to_string())
}

pub fn moment(epoch_ms: i64) -> String {
    clock(epoch_ms, "%Y-%m-%d %H:%M:%S UTC")
}

/// At most `width` columns. The middle goes, since long names tend to differ at their ends.
pub fn shorten(name: &str, width: usize) -> String {
    fn fitting(chars: impl Iterator<Item = char>, width: usize) -> Vec<char> {
        let fits = |used: &mut usize, c: char| {
            *used += c.width().unwrap_or(1).max(1);
            (*used <= width).then_some(c)
        };
        chars.scan(0, fits).collect()
    }
    let name = text::escape(name);
    if name.width() <= width {
        return name.into_owned();
    }
    let (head, tail) = (fitting(name.chars(), (width - 1) / 2), fitting(name.chars().rev(), width / 2));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

pub fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::DeadLettered => "Dead-lettered",
        Reason::OpenTransaction => "Open transaction",
        Reason::Aborted => "Aborted",
        Reason::TraceBroken => "Trace broken",
        Reason::Dropped => "Dropped",
        Reason::NoOutput => "No output",
        Reason::NoConsumer => "No consumer",
        Reason::Lagging => "Lagging",
        Reason::Expired => "Expired",
        Reason::Unknown => "Cause unknown",
    }
}

/// One of the engine's clauses as a sentence. A first word that may be a name keeps its letter case.
pub fn sentence(clause: &str) -> String {
    let mut sentence = format!("{}.", text::escape(clause).trim_end_matches('.'));
    if ["cannot ", "group ", "it ", "its ", "no ", "the ", "within "].iter().any(|word| clause.starts_with(word)) {
        sentence[..1].make_ascii_uppercase();
    }
    sentence
}
