//! From the paths that a user gives to logs, and to the state log that goes with them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use hopline_segment::internal::TRANSACTIONS_TOPIC;
use hopline_segment::{LogStarts, Partition, base_offset, high_watermarks, log_starts};

use super::files::{Segment, misnamed_offset};
use super::{Bound, FileLog, Finding, Name, Scope};

const EXPECTED: &str = "give segment files (.log), a partition's folder such as orders-0, or a broker's log directory";
const COMPANIONS: [&str; 5] = ["index", "timeindex", "txnindex", "snapshot", "metadata"];

#[derive(Debug, Default)]
pub struct Found {
    pub logs: Vec<FileLog>,
    /// With whether it lies in a directory that was asked for, so that its damage counts.
    pub(super) state_logs: Vec<(FileLog, bool)>,
    pub findings: Vec<Finding>,
}

/// What the checkpoints of one log directory say.
#[derive(Default)]
struct Root {
    starts: LogStarts,
    ends: LogStarts,
}

#[derive(Default)]
struct Search {
    /// By folder: the segments asked for, or `None` for all.
    folders: BTreeMap<PathBuf, Option<BTreeSet<PathBuf>>>,
    renamed: BTreeSet<PathBuf>,
    whole_roots: BTreeSet<PathBuf>,
    roots: BTreeMap<PathBuf, Root>,
    found: Found,
}

/// The error names the path at fault, and what to give instead.
pub fn find(paths: &[PathBuf]) -> Result<Found, String> {
    let mut search = Search::default();
    for path in paths {
        search.add(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => format!("{} does not exist; {EXPECTED}", path.display()),
            io::ErrorKind::InvalidInput => format!("{} {error}; {EXPECTED}", path.display()),
            _ => format!("cannot read {}: {error}", path.display()),
        })?;
    }
    if search.folders.is_empty() && search.renamed.is_empty() && search.whole_roots.is_empty() {
        return Err(format!("no path is a segment; {EXPECTED}. `hopline dump-log` reads indexes and snapshots"));
    }
    Ok(search.finish())
}

impl Search {
    fn add(&mut self, given: &Path) -> io::Result<()> {
        let kind = fs::metadata(given)?.file_type();
        let invalid = |reason| Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        if kind.is_dir() {
            let path = named(given)?;
            let children = list(&path)?;
            let partitions = Vec::from_iter(children.iter().filter_map(|child| Partition::at(child)));
            // A broker's own directory is often named like a partition, as `kafka-1` is.
            if partitions.is_empty() {
                if children.iter().all(|child| segment_offset(child).is_none()) {
                    return invalid("holds no segments or partitions");
                }
                self.folders.insert(path, None);
                return Ok(());
            }
            let is_data =
                |partition: &Partition| ![TRANSACTIONS_TOPIC, "__cluster_metadata"].contains(&&*partition.topic);
            self.folders.extend(partitions.into_iter().filter(is_data).map(|partition| (partition.path, None)));
            self.whole_roots.insert(path);
        } else if !kind.is_file() {
            return invalid("is neither a file nor a folder");
        } else if is_companion(given) {
            self.found.findings.push(Finding::Note(format!("{} is not a segment, and is left out", given.display())));
        } else {
            let folder = named(given.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))?;
            let path = folder.join(given.file_name().unwrap_or_default());
            if base_offset(&path).is_none() {
                self.renamed.insert(path);
            } else if let Some(asked) = self.folders.entry(folder).or_insert(Some(BTreeSet::new())) {
                asked.insert(path);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Found {
        for (folder, asked) in std::mem::take(&mut self.folders) {
            let log = self.log(&folder, asked.as_ref());
            self.found.logs.extend(log);
        }
        for path in std::mem::take(&mut self.renamed) {
            let partition = path.parent().and_then(Partition::at);
            if let Some(root) = partition.as_ref().and_then(|partition| partition.path.parent()) {
                self.root(root);
            }
            let name = Name { partition: partition.map(|found| (found.topic, found.index)), path: Some(path.clone()) };
            self.found.logs.push(FileLog::new(name, vec![Segment { base_offset: None, path, scope: Scope::Asked }]));
        }
        let roots = BTreeSet::from_iter(self.roots.keys().chain(&self.whole_roots).cloned());
        if BTreeSet::from_iter(roots.iter().filter_map(|root| cluster_id(root))).len() > 1 {
            let note = "the paths belong to several clusters, whose producer ids overlap, so no transaction is named";
            self.found.findings.push(Finding::Note(note.to_owned()));
        } else {
            roots.iter().for_each(|root| self.add_state_logs(root));
        }
        self.found.logs.sort_by(|a, b| a.name.partition.cmp(&b.name.partition));
        self.found
    }

    fn add_state_logs(&mut self, root: &Path) {
        let partitions = list(root).unwrap_or_default().into_iter().filter_map(|child| Partition::at(&child));
        for partition in partitions.filter(|partition| partition.topic == TRANSACTIONS_TOPIC) {
            let log = self.log(&partition.path, None);
            self.found.state_logs.extend(log.map(|log| (log, self.whole_roots.contains(root))));
        }
    }

    fn log(&mut self, folder: &Path, asked: Option<&BTreeSet<PathBuf>>) -> Option<FileLog> {
        let files = list(folder).map_err(|error| self.found.findings.push(Finding::unreadable(folder, &error))).ok()?;
        let partition = Partition::at(folder).map(|partition| (partition.topic, partition.index));
        let snapshots = files.iter().filter(|path| path.extension().is_some_and(|extension| extension == "snapshot"));
        let snapshots = snapshots.filter_map(|path| Some((base_offset(&path.with_extension("log"))?, path.clone())));
        let snapshots = Vec::from_iter(BTreeMap::from_iter(snapshots));
        let mut segments = segments(&files, asked, partition.is_some(), &snapshots);
        if let [Segment { base_offset, path, .. }] = &mut segments[..]
            && let Some(first) = base_offset.and_then(|base| misnamed_offset(path, base))
        {
            let cause = format!("its name does not fit its first offset, which is {first}; the name is ignored");
            self.found.findings.push(Finding::damage(path, 0, cause));
            *base_offset = None;
        }

        let mut log = FileLog::new(Name { partition, path: Some(folder.to_owned()) }, segments);
        log.is_loose = log.name.partition.is_none();
        log.snapshots = snapshots;
        if let Some((partition, root)) = log.name.partition.as_ref().zip(folder.parent()) {
            let root = self.root(root);
            log.checkpointed_start = root.starts.get(partition).copied().unwrap_or(0);
            log.checkpointed_end = root.ends.get(partition).copied();
            log.bound = if asked.is_none() { Bound::LogEnd } else { Bound::SegmentEnd };
        }
        Some(log)
    }

    fn root(&mut self, path: &Path) -> &Root {
        self.roots.entry(path.to_owned()).or_insert_with(|| {
            let starts = log_starts(path).map_err(|error| match error {
                hopline_segment::Error::Checkpoint { .. } => Finding::Damage(error.to_string()),
                _ => Finding::Unread(error.to_string()),
            });
            let starts = starts.map_err(|finding| self.found.findings.push(finding)).unwrap_or_default();
            // No verdict rests on these.
            Root { starts, ends: high_watermarks(path).unwrap_or_default() }
        })
    }
}

/// In a partition's folder, the segments around those asked for are read too, as far as transactions need them.
fn segments(
    files: &[PathBuf],
    asked: Option<&BTreeSet<PathBuf>>,
    in_partition: bool,
    snapshots: &[(i64, PathBuf)],
) -> Vec<Segment> {
    let is_asked = |path: &PathBuf| asked.is_none_or(|asked| asked.contains(path));
    let mut by_offset = BTreeMap::new();
    // In order of name, so that a `.swap` counts only once the segment that it replaces has gone.
    for path in files.iter().filter(|path| in_partition || is_asked(path)) {
        if let Some(offset) = segment_offset(path) {
            by_offset.entry(offset).or_insert(path);
        }
    }
    let mut offsets = by_offset.iter().filter(|(_, path)| is_asked(path)).map(|(offset, _)| *offset);
    let first = offsets.next().unwrap_or(0);
    let last = offsets.next_back().unwrap_or(first);
    let start = if snapshots.iter().any(|(offset, _)| *offset == first) { first } else { 0 };
    let segment = |(&offset, &path): (&i64, &&PathBuf)| {
        let around = if offset > last { Scope::Later } else { Scope::Earlier };
        let scope = if is_asked(path) { Scope::Asked } else { around };
        Segment { base_offset: Some(offset), path: path.clone(), scope }
    };
    by_offset.range(start..).map(segment).collect()
}

impl FileLog {
    fn new(name: Name, segments: Vec<Segment>) -> Self {
        let (snapshots, bound) = (Vec::new(), Bound::SegmentEnd);
        Self { name, segments, snapshots, bound, is_loose: false, checkpointed_start: 0, checkpointed_end: None }
    }
}

/// The folder under a path that ends in its name. A link that is named like a partition keeps that name.
fn named(folder: &Path) -> io::Result<PathBuf> {
    let absolute = std::path::absolute(folder)?;
    match (Partition::at(&absolute), absolute.parent(), absolute.file_name()) {
        (Some(_), Some(parent), Some(name)) => Ok(parent.canonicalize()?.join(name)),
        _ => folder.canonicalize(),
    }
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths: io::Result<BTreeSet<_>> = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect();
    paths.map(Vec::from_iter)
}

fn segment_offset(path: &Path) -> Option<i64> {
    let is_swap = path.extension().is_some_and(|extension| extension == "swap");
    if is_swap { base_offset(&path.with_extension("")) } else { base_offset(path) }
}

/// As `orders-0/*` brings them in.
fn is_companion(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with("-checkpoint")
        || name == "meta.properties"
        || name.split('.').skip(1).any(|part| COMPANIONS.contains(&part))
}

fn cluster_id(root: &Path) -> Option<String> {
    let path = root.join("meta.properties");
    path.metadata().ok().filter(|found| found.is_file() && found.len() < 1 << 16)?;
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix("cluster.id=")?.trim().to_owned()))
}
