//! The engine as a whole, on logs made in memory.

mod access;
mod correlation;
mod feeds;
mod format;
mod lineage;
mod live;
mod order;
mod reasons;
mod reports;
mod rig;
mod rows;
mod sim;
mod spans;
mod suggestions;
