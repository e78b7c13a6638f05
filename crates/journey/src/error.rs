use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] hopline_cluster::Error),
    #[error("there is no topic {topic}{}", hint(suggestion, "check its name"))]
    UnknownTopic { topic: String, suggestion: Option<String> },
    #[error("--topics {pattern} matches no topic{}", hint(suggestion, "it must match a whole name"))]
    NoTopicMatches { pattern: String, suggestion: Option<String> },
    #[error("this login may not see topic {0}; `hopline doctor` prints the rights that it needs")]
    HiddenTopic(String),
    #[error("{0} is an internal topic, which is never read; take it out of the route")]
    InternalTopic(String),
    #[error("the report has more than {0} rows; widen the window or narrow the period, or give `report` more --memory")]
    TooManyRows(usize),
    #[error(
        "cannot use temporary files in {dir}: {0}; free some space, point TMPDIR elsewhere, or raise --memory",
        dir = std::env::temp_dir().display()
    )]
    Spill(io::Error),
    #[error("{} is in use by another hopline; stop that one, or give this one its own --data-dir", .0.display())]
    Locked(PathBuf),
    #[error(
        "{} was written by a newer version of hopline (store format {found}; this one knows {known}); upgrade hopline, or use another --data-dir",
        dir.display()
    )]
    NewerFormat { dir: PathBuf, found: u64, known: u32 },
    #[error(
        "the data directory {} cannot be used as it is: {why}; use another --data-dir, or pass --rebuild to delete its journeys and read the topics again",
        dir.display()
    )]
    Unfit { dir: PathBuf, why: String },
    #[error("cannot use the data directory {}: {cause}; {}", dir.display(), remedy(cause))]
    Store { dir: PathBuf, cause: io::Error },
}

impl Error {
    pub(crate) fn store(dir: &Path, cause: io::Error) -> Error {
        Error::Store { dir: dir.to_owned(), cause }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "nothing stored is lost: free some disk space or lower --retention-size, and start again"
        }
        io::ErrorKind::InvalidData => "--rebuild reads the topics again",
        _ => "check its path and permissions, or use another --data-dir",
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Spill(error)
    }
}

fn hint(suggestion: &Option<String>, otherwise: &str) -> String {
    suggestion.as_ref().map_or_else(|| format!("; {otherwise}"), |name| format!("; did you mean {name}?"))
}
