pub mod report;
pub mod routes;
pub mod trace;
