//! Opening a partition. Every batch is read and checked, and the indexes are made anew.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use hopline_segment::ProducerEntry;
use hopline_wire::{Batch, BatchHeader};
use tokio::sync::watch;
use uuid::Uuid;

use super::catalog::id_text;
use super::error::At;
use super::producers::Producers;
use super::rules::Rules;
use super::segment::{EXTENSIONS, Reader, Segment};
use super::{LEADER_EPOCH, Log, StoreError, files};

const METADATA: &str = "partition.metadata";
const EPOCHS: &str = "leader-epoch-checkpoint";

impl Log {
    /// An empty `dir` becomes an empty log.
    pub(super) fn open(dir: PathBuf, topic_id: Uuid, rules: Rules, start: i64) -> Result<Log, StoreError> {
        let listed = files::list(&dir)?;
        let numbered = || listed.iter().filter_map(|(name, path)| Some((parse_name(name)?, path)));
        let mut bases: Vec<_> = numbered().filter(|((_, kind), _)| *kind == "log").map(|((base, _), _)| base).collect();
        if bases.is_empty() {
            files::append(&Segment::new(&dir, 0).path, &[], true)?;
            bases.push(0);
        }
        let (mut segments, mut producers) = (Vec::<Segment>::new(), Producers::default());
        for (index, &base) in bases.iter().enumerate() {
            let mut segment = Segment::new(&dir, base);
            if let Some(before) = segments.last().filter(|s| s.end > base || s.end < base && !rules.compact) {
                let reason = format!("it ends before offset {}, and the next segment starts at {base}", before.end);
                return Err(before.corrupt(before.size, reason));
            }
            if base > 0 {
                let path = segment.path.with_extension("snapshot");
                let snapshot = ProducerEntry::decode_all(&fs::read(&path).at(&path)?);
                producers.restore(&snapshot.map_err(|reason| StoreError::Unreadable { path, reason: reason.into() })?);
            }
            let last = index + 1 == bases.len();
            scan(&mut segment, &mut producers, last, rules.compact && !last)?;
            segments.push(segment);
        }

        for ((offset, kind), path) in numbered() {
            if kind.ends_with(files::UNFINISHED) || EXTENSIONS.contains(&kind) && bases.binary_search(&offset).is_err()
            {
                files::remove(path)?;
            }
        }
        segments.iter().try_for_each(Segment::write_indexes)?;
        let (flushed, changes) = (bases[bases.len() - 1], watch::Sender::new(()));
        let mut log = Log { dir, rules, segments, producers, deleted_below: 0, flushed, compacted: 0, changes };
        log.deleted_below = start.min(log.end());
        files::derive(&log.dir.join(METADATA), format!("version: 0\ntopic_id: {}", id_text(topic_id)).as_bytes())?;
        files::derive(&log.dir.join(EPOCHS), format!("0\n1\n{LEADER_EPOCH} {}\n", log.start()).as_bytes())?;
        Ok(log)
    }

    /// Whether `dir` holds no more than a new log does.
    pub(super) fn is_unused(dir: &Path) -> Result<bool, StoreError> {
        let unused = |(name, path): &(String, PathBuf)| match parse_name(name) {
            Some((0, _)) => fs::metadata(path).is_ok_and(|file| file.len() == 0),
            _ => [METADATA, EPOCHS].contains(&name.as_str()),
        };
        Ok(files::list(dir)?.iter().all(unused))
    }
}

/// The offset, and all that follows the first dot.
fn parse_name(name: &str) -> Option<(i64, &str)> {
    let (digits, kind) = name.split_once('.')?;
    let is_offset = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
    Some((digits.parse().ok().filter(|_| is_offset)?, kind))
}

fn scan(segment: &mut Segment, producers: &mut Producers, last: bool, gaps: bool) -> Result<(), StoreError> {
    let path = &segment.path.clone();
    let length = fs::metadata(path).at(path)?.len();
    let mut reader = Reader::open(path, 0)?;
    while segment.size < length {
        let batch = match reader.next()? {
            Ok(batch) => batch,
            Err(error) => {
                if !last || has_later_batch(&reader.rest()?, segment.end) {
                    return Err(segment.corrupt(segment.size, error));
                }
                File::options().write(true).open(path).and_then(|file| file.set_len(segment.size)).at(path)?;
                let (bytes, Segment { size, end, .. }) = (length - segment.size, &segment);
                tracing::warn!(
                    "cut a torn tail of {bytes} bytes from {} at byte {size}, so the next offset is {end}: {error}",
                    path.display()
                );
                return Ok(());
            }
        };
        // No checksum covers a base offset.
        let (base, expected) = (batch.base_offset(), segment.end);
        if base < expected || base > expected && !gaps || batch.last_offset() - segment.base > i32::MAX.into() {
            let reason = format!("the batch gives its offset as {base}, and {expected} comes next");
            return Err(segment.corrupt(segment.size, reason));
        }
        let marker = batch.marker().map_err(|error| segment.corrupt(segment.size, error))?;
        segment.aborted.extend(producers.apply(&batch, marker));
        segment.note(&batch);
    }
    Ok(())
}

/// A sound batch after an unsound one shows that the fault is no unfinished write.
fn has_later_batch(rest: &[u8], offset: i64) -> bool {
    let unfinished =
        BatchHeader::parse(rest).ok().filter(|head| head.base_offset() == offset && head.size() > rest.len());
    (1..rest.len()).any(|at| {
        Batch::parse(&rest[at..]).is_ok_and(|batch| {
            // A record's value may hold batches too. A real one is the next in order, or ends the file.
            let real =
                |head: BatchHeader| batch.base_offset() == head.last_offset() + 1 || at + batch.size() == rest.len();
            batch.base_offset() > offset && unfinished.is_none_or(real) && batch.verify().is_ok()
        })
    })
}
