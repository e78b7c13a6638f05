//! Values as people read them.

use std::borrow::Cow;

/// Spells out the characters that would move a terminal's cursor or reorder its text.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn time(epoch_ms: i64) -> String {
    jiff::Timestamp::from_millisecond(epoch_ms).map_or_else(|_| epoch_ms.to_string(), |time| time.to_string())
}

pub fn duration(ms: i64) -> String {
    let sign = if ms < 0 { "-" } else { "" };
    let (ms, seconds) = (ms.unsigned_abs(), ms.unsigned_abs() / 1000);
    match seconds {
        0 => format!("{sign}{ms}ms"),
        1..60 => format!("{sign}{seconds}.{}s", ms % 1000 / 100),
        60..3600 => format!("{sign}{}m {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{sign}{}h {}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{sign}{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// The candidate that `wrong` is most likely a misspelling of.
pub fn closest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&wrong, &candidate);
        if wrong.len() >= 3 && candidate.contains(&wrong) { 0.6 + edits * 0.4 } else { edits }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
        .map(|(_, candidate)| candidate)
}

/// A key or value that is to be shown as text, and `None` for a binary one. A leading zero is a schema registry's frame, or a small number.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.starts_with('\0'))
}
