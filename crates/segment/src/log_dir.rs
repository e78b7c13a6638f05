//! Finding partitions and their segments by the names that Kafka gives them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Cause, Damage, Error, checkpoint};

/// The partitions found in one directory.
#[derive(Clone, Debug)]
pub struct LogDir {
    partitions: Vec<Partition>,
}

impl LogDir {
    /// Lists a broker's log directory, any folder of `topic-N` directories, or one such directory.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => Error::Missing(path.to_owned()),
            _ => Error::Io { path: path.to_owned(), cause },
        };
        if !fs::metadata(path).map_err(unreadable)?.is_dir() {
            return Err(Error::NotDirectory(path.to_owned()));
        }
        let children = list(path).map_err(unreadable)?;
        let mut partitions: Vec<_> = children.iter().filter_map(|child| Partition::at(child)).collect();
        let mut root = path.to_owned();
        // A broker's own directory is often named like a partition, as `kafka-1` is.
        if partitions.is_empty() && children.iter().any(|child| base_offset(child).is_some()) {
            let real = path.canonicalize().map_err(unreadable)?;
            partitions.extend(Partition::at(path).or_else(|| Partition::at(&real)));
            if partitions.is_empty() {
                return Err(Error::Unnamed(path.to_owned()));
            }
            root = real.parent().unwrap_or(&real).to_owned();
        }
        partitions.retain(|partition| partition.topic != "__cluster_metadata");
        if partitions.is_empty() {
            return Err(Error::NoPartitions(path.to_owned()));
        }
        let starts = checkpoint::log_starts(&root)?;
        for partition in &mut partitions {
            let key = (partition.topic.clone(), partition.index);
            partition.checkpointed_start = starts.get(&key).copied().unwrap_or(0);
        }
        partitions.sort_by(|a, b| (&a.topic, a.index).cmp(&(&b.topic, b.index)));
        Ok(Self { partitions })
    }

    /// In order of topic and number. A broker holds only some of a topic's partitions.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }
}

/// One partition's directory. [`Partition::survey`] looks inside.
#[derive(Clone, Debug)]
pub struct Partition {
    pub topic: String,
    pub index: i32,
    pub path: PathBuf,
    pub(crate) checkpointed_start: i64,
}

impl Partition {
    /// Directories that end in `-delete`, `-future` or `-stray` have no number there, so are none.
    pub fn at(path: &Path) -> Option<Self> {
        let (topic, number) = path.file_name()?.to_str()?.rsplit_once('-')?;
        let index = number.parse().ok().filter(|index: &i32| index.to_string() == number)?;
        (hopline_wire::fits_topic_name(topic) && path.is_dir()).then(|| Self {
            topic: topic.to_owned(),
            index,
            path: path.to_owned(),
            checkpointed_start: 0,
        })
    }

    /// The segments as they are now, oldest first.
    pub(crate) fn segments(&self) -> io::Result<Vec<Segment>> {
        let segment = |path: PathBuf| Some(Segment { base_offset: base_offset(&path)?, path });
        let mut segments: Vec<_> = list(&self.path)?.into_iter().filter_map(segment).collect();
        segments.sort_by_key(|segment| segment.base_offset);
        Ok(segments)
    }

    pub(crate) fn damage(&self, offset: i64, path: &Path, position: u64, cause: Cause) -> Damage {
        Damage {
            topic: self.topic.clone(),
            partition: self.index,
            offset,
            path: path.to_owned(),
            position,
            cause,
            transactions_in_doubt: 0,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub base_offset: i64,
    pub path: PathBuf,
}

/// `None` for all but a segment, so also for names that end in `.deleted`, `.cleaned` or `.swap`.
pub fn base_offset(path: &Path) -> Option<i64> {
    let (digits, extension) = path.file_name()?.to_str()?.split_once('.')?;
    let is_segment = extension.eq_ignore_ascii_case("log") && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_segment)
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}
