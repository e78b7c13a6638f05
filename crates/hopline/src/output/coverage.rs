//! What an answer covered, on stderr.

use std::fmt::Display;

use bytesize::ByteSize;
use hopline_journey::{Counts, Coverage};
use hopline_runtime::text;

use super::tell;
use crate::Exit;

/// Longer lists are cut, and the rest counted.
const LISTED_MAX: usize = 20;

pub const READ_EARLIER: &str = "--from start reads further back";

/// `earlier` says how to see what lies before the period.
pub fn tell_coverage(coverage: &Coverage, earlier: &str) -> Exit {
    let counts = &coverage.counts;
    let from = coverage.period.from.map_or("the start".to_owned(), text::time);
    let to = coverage.period.to.map_or("the end".to_owned(), text::time);
    let now = if counts.read > 0 { format!("; now is {}", text::time(coverage.now_ms)) } else { String::new() };
    let more = coverage.topics.len().saturating_sub(LISTED_MAX);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let topics = coverage.topics[..coverage.topics.len().min(LISTED_MAX)].join(", ");
    tell(&format!("topics: {}{more}", if topics.is_empty() { "none" } else { &topics }));
    tell(&format!("time range: from {from} to {to}{now}"));
    tell(&format!("records: {}", records(counts)));
    let faults: Vec<String> = counts.bad_headers.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    tell(&format!("bad headers: {}", if faults.is_empty() { "none".to_owned() } else { faults.join(", ") }));
    if coverage.spilled_bytes > 0 {
        tell(&format!("spilled to disk: {}", ByteSize(coverage.spilled_bytes).display().si()));
    }
    if let Some(routes) = &coverage.suggested_routes {
        tell_some(routes.iter().map(|route| format!("suggested route, as no --route was given: {route}")));
        if routes.is_empty() {
            tell("note: no --route was given, and the records suggest none");
        }
    }
    tell_some(coverage.notes.iter().map(|note| format!("note: {note}")));
    if counts.traced() == 0 && counts.untraced > 0 {
        tell("note: no record has a trace; --correlate key follows records by key, with no change to any service");
    } else if counts.read == 0 && coverage.period.from.is_some() {
        tell(&format!("note: no record is that new; {earlier}"));
    }
    tell_unread(&coverage.problems)
}

pub fn tell_unread(problems: &[impl Display]) -> Exit {
    problems.iter().for_each(|problem| tell(&format!("not read: {problem}")));
    if problems.is_empty() { Exit::Fine } else { Exit::Incomplete }
}

fn tell_some(lines: impl ExactSizeIterator<Item = String>) {
    let more = lines.len().saturating_sub(LISTED_MAX);
    lines.take(LISTED_MAX).for_each(|line| tell(&line));
    if more > 0 {
        tell(&format!("… and {more} more"));
    }
}

fn records(counts: &Counts) -> String {
    let committed = counts.traced() + counts.untraced + counts.not_sampled;
    let share = 100.0 * counts.untraced as f64 / committed.max(1) as f64;
    let outside = counts.read.saturating_sub(committed + counts.markers + counts.aborted + counts.open);
    let mut line = format!(
        "{} read, {} traced by header, {} untraced ({share:.1}%)",
        counts.read, counts.by_header, counts.untraced
    );
    for (count, kind) in [
        (counts.correlated, "inferred by correlation"),
        (counts.unstamped_copies, "unstamped copies"),
        (counts.not_sampled, "not sampled"),
        (counts.markers, "markers"),
        (counts.aborted, "aborted"),
        (counts.open, "in open transactions"),
        (outside, "only as evidence"),
    ] {
        if count > 0 {
            line += &format!(", {count} {kind}");
        }
    }
    line
}
