pub mod broker;
pub mod demo;
pub mod report;
pub mod routes;
pub mod serve;
pub mod trace;
