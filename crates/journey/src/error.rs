use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] hopline_cluster::Error),
    #[error("there is no topic {topic}{}", hint(suggestion, "check its name, and that you may describe it"))]
    UnknownTopic { topic: String, suggestion: Option<String> },
    #[error("--topics {pattern} matches no topic{}", hint(suggestion, "it must match a whole name"))]
    NoTopicMatches { pattern: String, suggestion: Option<String> },
    #[error("{0} is an internal topic, which is never read; take it out of the route")]
    InternalTopic(String),
    #[error("the report has more than {0} rows; widen --window, narrow --from and --to, or raise --memory")]
    TooManyRows(usize),
    #[error(
        "cannot use temporary files in {dir}: {0}; free some space, point TMPDIR elsewhere, or raise --memory",
        dir = std::env::temp_dir().display()
    )]
    Spill(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Spill(error)
    }
}

fn hint(suggestion: &Option<String>, otherwise: &str) -> String {
    suggestion.as_ref().map_or_else(|| format!("; {otherwise}"), |name| format!("; did you mean {name}?"))
}
