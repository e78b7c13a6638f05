pub mod broker;
pub mod demo;
pub mod doctor;
pub mod report;
pub mod routes;
pub mod serve;
pub mod trace;
