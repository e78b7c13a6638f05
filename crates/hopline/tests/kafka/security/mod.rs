//! TLS, logins and ACLs, on the one broker of `testbed::Secured`.

pub mod access;
mod logins;
mod mistakes;
pub mod rig;
mod saved;
mod sessions;

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");
