//! The survey and reading of one partition. The parts are the log start checkpoint, then up to three segments.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use hopline_fuzz::{SAMPLE, bounded, folder, log};
use hopline_segment::{DAMAGE_LISTED_MAX, LogDir, Outcome, Survey, checkpoint_text};
use hopline_wire::{Batch, Codec, DECOMPRESSED_BYTES_MAX, Marker, batches};

/// By base offset.
type Segments = BTreeMap<i64, Vec<u8>>;

pub fn seeds() -> Vec<Vec<Vec<u8>>> {
    let (plain, checkpoint) = (log(Codec::None), checkpoint_text([("t", 0, 4)].into_iter()).into_bytes());
    vec![
        vec![vec![], SAMPLE.to_vec()],
        vec![vec![], log(Codec::Snappy).concat()],
        vec![vec![], [plain.concat(), vec![0; 100]].concat()],
        vec![checkpoint, plain[..2].concat(), plain[2..4].concat(), plain[4..].concat()],
    ]
}

/// With checksums put right, which a fuzzer cannot do by chance.
pub fn check_sealed(parts: &[&[u8]]) {
    let seal = |part: &&[u8]| {
        let mut sealed = part.to_vec();
        for batch in batches(part).flatten() {
            let position = batch.bytes().as_ptr().addr() - part.as_ptr().addr();
            sealed[position + 17..][..4].copy_from_slice(&hopline_wire::crc32c(&batch.bytes()[21..]).to_be_bytes());
        }
        sealed
    };
    let sealed: Vec<_> = parts.iter().map(seal).collect();
    check(&sealed.iter().map(Vec::as_slice).collect::<Vec<_>>());
}

pub fn check(parts: &[&[u8]]) {
    let name = |part: &[u8]| part.first_chunk().map_or(0, |offset| i64::from_be_bytes(*offset).max(0));
    let segments: Segments = parts[1..].iter().take(3).map(|part| (name(part), part.to_vec())).collect();
    let root = folder();
    write(root.path(), parts[0], &segments);
    let Ok(directory) = LogDir::open(root.path()) else { return };

    let size: usize = segments.values().map(Vec::len).sum();
    let survey = bounded((256 << 10) + 64 * size + marker_bytes_max(&segments), || directory.partitions()[0].survey());
    let read = read(&survey);
    assert!(survey.damage.len() <= DAMAGE_LISTED_MAX + 1);
    assert!((survey.log_start..=survey.end).contains(&survey.stable_offset()));
    assert!((survey.log_start..=survey.end).contains(&survey.first_offset_since(1_003)));
    if let Some(sound) = sound(&segments) {
        assert_eq!(survey.damage, []);
        let kept = sound.iter().filter(|batch| batch.last_offset() >= survey.log_start);
        assert!(read == kept.map(Batch::bytes).collect::<Vec<_>>().concat(), "a batch is lost or repeated");
        check_outcomes(&survey, &sound);
    }
}

fn write(root: &Path, checkpoint: &[u8], segments: &Segments) {
    fs::write(root.join("log-start-offset-checkpoint"), checkpoint).unwrap();
    fs::create_dir(root.join("t-0")).unwrap();
    for (base_offset, bytes) in segments {
        fs::write(root.join(format!("t-0/{base_offset:020}.log")), bytes).unwrap();
    }
}

/// A survey decompresses only control batches. The batch target holds each codec to a closer limit.
fn marker_bytes_max(segments: &Segments) -> usize {
    let candidates = segments.values().flat_map(|bytes| (0..bytes.len()).flat_map(|at| Batch::parse(&bytes[at..])));
    let expands = candidates.into_iter().any(|batch| batch.is_control() && batch.codec() != Codec::None);
    if expands { 3 * DECOMPRESSED_BYTES_MAX } else { 0 }
}

/// The pieces tile the log, and hold whole batches in rising order, however damaged the files are.
fn read(survey: &Survey) -> Vec<u8> {
    let (mut all, mut buffer, mut tiled, mut next) = (Vec::new(), Vec::new(), survey.log_start, 0);
    for piece in &survey.pieces {
        assert!(piece.offsets.start == tiled && piece.offsets.end > tiled, "{:?} after {tiled}", piece.offsets);
        tiled = piece.offsets.end;
        let bytes = piece.read(&mut buffer).unwrap();
        for batch in batches(bytes).map(Result::unwrap) {
            assert!(batch.base_offset() >= next && piece.offsets.contains(&batch.last_offset()));
            next = batch.last_offset() + 1;
        }
        all.extend(bytes);
    }
    assert_eq!(tiled, survey.end);
    all
}

/// Every batch, if Kafka could have written these files.
fn sound(segments: &Segments) -> Option<Vec<Batch<'_>>> {
    let (mut all, mut next) = (Vec::new(), 0);
    for (&base_offset, bytes) in segments {
        next = Some(base_offset).filter(|base_offset| *base_offset >= next)?;
        for batch in batches(bytes) {
            let batch = batch.ok().filter(|batch| batch.verify().and(batch.marker()).is_ok())?;
            if batch.base_offset() < next || batch.last_offset() - base_offset > i32::MAX.into() {
                return None;
            }
            next = batch.last_offset() + 1;
            all.push(batch);
        }
    }
    Some(all)
}

/// By the plain rule: a transactional batch shares the fate of its producer's next marker.
fn check_outcomes(survey: &Survey, log: &[Batch<'_>]) {
    for (index, batch) in log.iter().enumerate().filter(|(_, batch)| !batch.is_control() && batch.record_count() > 0) {
        let producer_id = batch.producer_id();
        let later = log[index..].iter().filter(|later| later.is_control() && later.producer_id() == producer_id);
        let emptied = |marker: &Batch<'_>| (marker.record_count() == 0).then_some(Marker::Commit);
        let expected = match later.into_iter().find_map(|later| later.marker().unwrap().or(emptied(later))) {
            _ if !batch.is_transactional() => Outcome::Committed,
            Some(Marker::Commit) => Outcome::Committed,
            Some(Marker::Abort) => Outcome::Aborted,
            None => Outcome::Open { producer_id },
        };
        assert_eq!(survey.pairing.outcome(batch), expected);
    }
}
