//! What every part of the program needs from its surroundings. Internal to hopline: its interface may change with
//! any release.

pub mod accepting;
pub mod buffers;
mod endpoint;
pub mod files;
pub mod frames;
pub mod http;
mod listen;
pub mod probes;
pub mod rows;
mod secret;
mod stop;
pub mod stored;
pub mod text;
pub mod tls;
pub mod values;

pub use endpoint::Endpoint;
pub use listen::{Address, BindError};
pub use secret::Secret;
pub use stop::Stop;

/// The wall clock, in epoch milliseconds.
pub fn clock_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}
