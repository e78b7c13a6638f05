//! The Postgres side.

mod catalog;
pub mod connection;
pub mod conninfo;
mod create;
pub mod dial;
pub mod find;
pub mod init;
pub mod lease;
mod passfile;
mod pgoutput;
pub mod poison;
pub mod polled;
mod runs;
pub mod slot;
pub mod state;
pub mod status;
pub mod streamed;
#[cfg(test)]
mod tests;
mod tls;
