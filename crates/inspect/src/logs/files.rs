//! A log in segment files, on which a broker may be at work.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use hopline_segment::ProducerEntry;

use super::walk::{Stop, Walk};
use super::window::Window;
use super::{Bound, End, Entry, Finding, Log, Name, Scope, Snapshot, Visitor};

/// About 350,000 producers.
const SNAPSHOT_BYTES_MAX: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct FileLog {
    pub(super) name: Name,
    /// Oldest first.
    pub(super) segments: Vec<Segment>,
    /// With the offset in each name, oldest first.
    pub(super) snapshots: Vec<(i64, PathBuf)>,
    pub(super) bound: Bound,
    /// Whether the segments were picked by hand, so that one between them may be missing.
    pub(super) is_loose: bool,
    pub(super) checkpointed_start: i64,
    pub(super) checkpointed_end: Option<i64>,
}

#[derive(Clone, Debug)]
pub(super) struct Segment {
    /// `None` if it has been renamed.
    pub base_offset: Option<i64>,
    pub path: PathBuf,
    pub scope: Scope,
}

impl Log for FileLog {
    fn name(&self) -> &Name {
        &self.name
    }

    fn read(&self, visitor: &mut dyn Visitor) -> io::Result<End> {
        // Retention may have taken some since the listing.
        let gone = self.segments.iter().take_while(|segment| open(&segment.path).is_err_and(|e| is_gone(&e))).count();
        let segments = &self.segments[gone.min(self.segments.len().saturating_sub(1))..];
        let first_offset = |segment: &Segment| segment.base_offset.or_else(|| claimed_offset(&segment.path));
        let asked = segments.iter().find(|segment| segment.scope == Scope::Asked).and_then(first_offset);
        let open_before = self.open_before(segments.first().and_then(first_offset).unwrap_or(0), visitor);
        let log_start = self.checkpointed_start.max(asked.unwrap_or(0));
        visitor.start(log_start, &open_before);
        let newest = self.newest_snapshot();
        newest.iter().for_each(|snapshot| visitor.expect(snapshot));

        let (mut end, mut asked_end) = (0, log_start);
        for (index, Segment { base_offset, path, scope }) in segments.iter().enumerate() {
            if !visitor.wants(*scope) {
                break;
            }
            if let Some(base) = base_offset.filter(|base| index > 0 && *base > end) {
                self.cross_gap(end..base, path, visitor)?;
            }
            let next = segments.get(index + 1).and_then(|next| Some((next.base_offset?, &*next.path)));
            // What the cleaner has merged reaches into segments that it has yet to delete.
            let next = next.filter(|_| path.extension().is_none_or(|extension| extension != "swap"));
            let mut walk = Walk { path, scope: *scope, base_offset: *base_offset, next, end: &mut end, visitor };
            match open(path).map_err(Stop::File).and_then(|file| walk.run(file)) {
                Ok(()) => {}
                Err(Stop::Visitor(error)) => return Err(error),
                Err(Stop::File(error)) if is_gone(&error) && *base_offset < Some(end) => {}
                Err(Stop::File(error)) => {
                    visitor.finding(Finding::unreadable(path, &error));
                    visitor.doubt();
                }
            }
            if *scope == Scope::Asked {
                asked_end = asked_end.max(end);
            }
        }
        if let Some(snapshot) = newest.filter(|snapshot| snapshot.offset <= end) {
            visitor.settle(&snapshot)?;
        }
        Ok(End { offset: asked_end, bound: self.bound, checkpointed: self.checkpointed_end, leaders_stable: None })
    }
}

impl FileLog {
    /// Compaction leaves gaps between segments, but so does a segment that is missing, with its markers.
    fn cross_gap(&self, gap: Range<i64>, next: &Path, visitor: &mut dyn Visitor) -> io::Result<()> {
        if !self.is_loose && !visitor.awaits_marker() {
            return Ok(());
        }
        let noted = self.snapshots.iter().find(|(offset, _)| !self.is_loose && *offset == gap.end);
        if let Some(snapshot) = noted.and_then(|noted| read_snapshot(noted).ok()?) {
            return visitor.settle(&snapshot);
        }
        let note =
            format!("{} does not follow on from offset {}, so a segment may be missing", next.display(), gap.start);
        visitor.finding(Finding::Note(note));
        visitor.doubt();
        Ok(())
    }

    /// The transactions that began before `start` and were still open there. Only a snapshot knows of them.
    fn open_before(&self, start: i64, visitor: &mut dyn Visitor) -> Vec<(i64, i64)> {
        let mut later = self.snapshots.iter().filter(|(offset, _)| start > 0 && *offset >= start);
        let oldest = later.find_map(|noted| read_snapshot(noted).map_err(|finding| visitor.finding(finding)).ok()?);
        oldest.unwrap_or_default().open.into_iter().filter(|(_, first)| *first < start).collect()
    }

    /// It only bears out the log, and a broker may be writing it, so one that cannot be read is passed over.
    fn newest_snapshot(&self) -> Option<Snapshot> {
        self.snapshots.iter().rev().filter(|_| !self.is_loose).find_map(|noted| read_snapshot(noted).ok()?)
    }
}

/// `None` if a broker has removed it, or is about to write it.
fn read_snapshot((offset, path): &(i64, PathBuf)) -> Result<Option<Snapshot>, Finding> {
    let mut bytes = Vec::new();
    match open(path).and_then(|file| file.take(SNAPSHOT_BYTES_MAX + 1).read_to_end(&mut bytes)) {
        Err(error) if is_gone(&error) => Ok(None),
        Err(error) => Err(Finding::unreadable(path, &error)),
        Ok(0) => Ok(None),
        Ok(size) if size as u64 > SNAPSHOT_BYTES_MAX => {
            let cause = io::Error::other(format!("it is above the limit of {SNAPSHOT_BYTES_MAX} bytes"));
            Err(Finding::unreadable(path, &cause))
        }
        Ok(_) => {
            let entries = ProducerEntry::decode_all(&bytes).map_err(|cause| Finding::damage(path, 0, cause))?;
            let open = entries.iter().filter(|entry| entry.open_from >= 0);
            Ok(Some(Snapshot {
                offset: *offset,
                open: open.map(|entry| (entry.producer_id, entry.open_from)).collect(),
            }))
        }
    }
}

/// Follows the renaming that a broker does: a file is `.deleted` for a minute before it goes, and `.swap` before it
/// takes its place.
fn open(path: &Path) -> io::Result<File> {
    let regular = |path: &Path| match fs::metadata(path)?.is_file() {
        true => File::open(path),
        // Opening a pipe would wait for ever.
        false => Err(io::Error::other("it is not a regular file")),
    };
    match regular(path) {
        Err(error) if is_gone(&error) => match path.extension() {
            Some(extension) if extension == "swap" => regular(&path.with_extension("")),
            _ => regular(&path.with_added_extension("deleted")),
        },
        opened => opened,
    }
}

fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// The offset of the first batch, if the second bears it out and a segment named for `base` cannot hold it.
pub(super) fn misnamed_offset(path: &Path, base: i64) -> Option<i64> {
    let mut window = Window::new(open(path).ok()?).ok()?;
    let (Entry { head, .. }, following) = window.entry(0).ok()?.ok()?;
    let fits = (0..=i32::MAX.into()).contains(&(head.first - base));
    (!fits && following == Some(head.last + 1)).then_some(head.first)
}

/// The offset of the first batch. No checksum covers it, so it counts only if the second batch does not contradict it.
fn claimed_offset(path: &Path) -> Option<i64> {
    let mut window = Window::new(open(path).ok()?).ok()?;
    let (entry, following) = window.entry(0).ok()?.ok()?;
    following.is_none_or(|next| next > entry.head.last).then_some(entry.head.first)
}
