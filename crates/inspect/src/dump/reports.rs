//! What is told on stderr once every file has been dumped.

use super::text::{Out, put, sort_as_scala, spread};
use super::{Release, Stop};
use hopline_segment::internal::java_hash;

/// The most findings that are kept, at 16 bytes each. The rest are counted.
const FINDINGS_MAX: usize = 1 << 20;

/// In the order in which they are printed.
#[derive(Clone, Copy)]
pub enum Kind {
    OffsetMismatch,
    TimeMismatch,
    OutOfOrder,
    NotFound,
    Gap,
}

impl Kind {
    const ALL: [Self; 5] = [Self::OffsetMismatch, Self::TimeMismatch, Self::OutOfOrder, Self::NotFound, Self::Gap];

    /// What comes before the path, and before each number of a finding.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::OffsetMismatch => ["Mismatches in :", "  Index offset: ", ", log offset: "],
            Self::TimeMismatch => ["Found timestamp mismatch in :", "  Index timestamp: ", ", log timestamp: "],
            Self::OutOfOrder => {
                ["Found out of order timestamp in :", "  Index timestamp: ", ", Previously indexed timestamp: "]
            }
            Self::NotFound => {
                ["The following indexed offsets are not found in :", "Indexed offset: ", ", found log offset: "]
            }
            Self::Gap => ["Non-consecutive offsets in ", "  ", " is followed by "],
        }
    }

    fn arrange(self, findings: &mut Vec<(i64, i64)>, release: Release) {
        if !matches!(self, Self::OffsetMismatch | Self::Gap) {
            return;
        }
        findings.reverse();
        if release >= Release(4, 3) {
            // A sorted map, in which the last finding for a number stands.
            findings.sort_by_key(|(first, _)| if matches!(self, Self::Gap) { *first } else { !*first });
            findings.dedup_by_key(|(first, _)| *first);
        }
    }
}

#[derive(Default)]
struct Files {
    /// The latest first.
    findings: Vec<(String, Vec<(i64, i64)>)>,
    /// The most files that there were when a finding came, which is when Java's hash map grows.
    grown_for: usize,
}

#[derive(Default)]
pub struct Reports {
    kinds: [Files; 5],
    count: usize,
}

impl Reports {
    pub fn add(&mut self, kind: Kind, path: &str, first: i64, second: i64) {
        self.count += 1;
        if self.count > FINDINGS_MAX {
            return;
        }
        let files = &mut self.kinds[kind as usize];
        files.grown_for = files.findings.len();
        match files.findings.iter_mut().find(|(own, _)| own == path) {
            Some((_, findings)) => findings.push((first, second)),
            None => files.findings.insert(0, (path.to_owned(), vec![(first, second)])),
        }
    }

    pub fn print(self, release: Release, out: &mut Out) -> Result<(), Stop> {
        for (kind, Files { findings: mut files, grown_for }) in Kind::ALL.into_iter().zip(self.kinds) {
            if release >= Release(4, 3) {
                let slots = (grown_for * 4).div_ceil(3).next_power_of_two().max(16);
                files.sort_by_cached_key(|(path, _)| spread(java_hash(path)) as usize % slots);
            } else {
                sort_as_scala(&mut files, |(path, _)| java_hash(path));
            }
            let [title, before_first, before_second] = kind.words();
            for (path, mut findings) in files {
                match kind {
                    Kind::NotFound if release < Release(4, 4) => {
                        put!(out.text, "The following indexed offsets are not found in the log.\n");
                    }
                    _ => put!(out.text, title, path.as_str(), "\n"),
                }
                kind.arrange(&mut findings, release);
                for (first, second) in findings {
                    put!(out.text, before_first, first, before_second, second);
                    out.end_line()?;
                }
            }
        }
        if self.count > FINDINGS_MAX {
            let left_out = (self.count - FINDINGS_MAX) as u64;
            put!(out.text, left_out, " further findings are not listed; dump fewer files at once.\n");
        }
        Ok(out.flush()?)
    }
}
