//! Whole scans of logs that are written as text, served by a scripted broker or from files.
//! What real Kafka can be made to do is tested against it, in the program's `kafka` tests.

mod access;
mod addresses;
mod fake;
mod groups;
mod log;
mod logins;
mod scans;
mod trouble;

use std::ops::{ControlFlow, Range};

use hopline_wire::Record;

use crate::{Outcome, Plan, Problem, ScanOptions, Source, Visitor};

/// Draws each piece with a character per offset: `c`ommitted, `a`borted, `o`pen, `_` lost, and
/// `.` for the rest, which are markers.
#[derive(Default)]
struct Sketcher {
    pieces: Vec<(usize, Range<i64>, String)>,
}

impl Sketcher {
    fn draw(&mut self, offsets: Range<i64>, mark: char) {
        let (_, piece, sketch) = self.pieces.last_mut().unwrap();
        assert!(offsets.start >= piece.start + sketch.len() as i64, "out of order");
        assert!(offsets.start < offsets.end && offsets.end <= piece.end);
        pad(sketch, offsets.start - piece.start);
        sketch.extend(offsets.map(|_| mark));
    }
}

fn pad(sketch: &mut String, length: i64) {
    sketch.extend((sketch.len() as i64..length).map(|_| '.'));
}

impl Visitor for Sketcher {
    fn piece(&mut self, span: usize, offsets: Range<i64>) {
        self.pieces.push((span, offsets, String::new()));
    }

    fn record(&mut self, record: &Record<'_>, outcome: Outcome) -> ControlFlow<()> {
        assert_eq!(record.key, Some(&record.offset.to_be_bytes()[..]));
        let mark = match outcome {
            Outcome::Committed => 'c',
            Outcome::Aborted => 'a',
            Outcome::Open { .. } => 'o',
        };
        self.draw(record.offset..record.offset + 1, mark);
        ControlFlow::Continue(())
    }

    fn lost(&mut self, offsets: Range<i64>) {
        self.draw(offsets, '_');
    }
}

struct Seen {
    /// By span.
    sketches: Vec<String>,
    /// Producer id and first offset.
    open: Vec<(i64, i64)>,
    names: Vec<Option<String>>,
    problems: Vec<String>,
}

/// Scans on two threads, and checks that the pieces tile every span.
async fn scan(source: &Source, plan: &Plan, options: ScanOptions) -> Seen {
    let progress = options.progress.clone();
    let visitors = vec![Sketcher::default(), Sketcher::default()];
    let scan = sendable(source.scan(plan, options, visitors)).await.unwrap();
    let mut pieces: Vec<_> = scan.visitors.into_iter().flat_map(|v| v.pieces).collect();
    pieces.sort_by_key(|(span, offsets, _)| (*span, offsets.start));
    let mut sketches = vec![String::new(); plan.spans.len()];
    for (span, offsets, mut sketch) in pieces {
        assert!(!offsets.is_empty());
        assert_eq!(offsets.start, plan.spans[span].start + sketches[span].len() as i64);
        pad(&mut sketch, offsets.end - offsets.start);
        sketches[span] += &sketch;
    }
    for (span, sketch) in plan.spans.iter().zip(&sketches) {
        assert_eq!(span.start + sketch.len() as i64, span.end);
    }
    assert_eq!(progress.offsets(), sketches.concat().len() as u64);
    Seen {
        sketches,
        open: scan.open.iter().map(|t| (t.producer_id, t.first_offset)).collect(),
        names: scan.open.into_iter().map(|t| t.transactional_id).collect(),
        problems: lines(&[plan.problems.clone(), scan.problems].concat()),
    }
}

async fn plan(source: &Source, since_ms: Option<i64>) -> Plan {
    let topics = source.topics().await.unwrap();
    let names: Vec<_> = topics.into_iter().filter(|t| !t.internal).map(|t| t.name).collect();
    sendable(source.plan(&names, since_ms)).await.unwrap()
}

async fn scan_all(source: &Source) -> Seen {
    scan(source, &plan(source, None).await, ScanOptions::default()).await
}

/// Callers may spawn these futures.
fn sendable<F: Send>(future: F) -> F {
    future
}

fn lines(problems: &[Problem]) -> Vec<String> {
    problems.iter().map(Problem::to_string).collect()
}

#[track_caller]
fn assert_start_with(lines: &[String], starts: &[&str]) {
    let agree = lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(agree && lines.len() == starts.len(), "{lines:#?}");
}
