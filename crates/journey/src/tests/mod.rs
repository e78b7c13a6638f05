//! The engine as a whole, on logs made in memory.

mod correlation;
mod lineage;
mod order;
mod reasons;
mod reports;
mod sim;
mod suggestions;
