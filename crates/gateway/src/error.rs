use hopline_wire::WireError;

/// Why a client's connection is closed. It is logged, and never sent.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error(transparent)]
    Login(#[from] crate::auth::Refusal),
    #[error("{0}")]
    Other(String),
}
