//! Routes: which service should take a record from which topic to which.

mod parse;
mod steps;
pub(crate) mod suggest;

use std::fmt;
use std::time::Duration;

pub use parse::RouteError;
pub use steps::{Step, StepKey, Steps, Terms};

/// Topics and services in turn, as in `orders: placed > enrich > enriched|dlq! > ship`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// Of the records with headers, only this pipeline's owe the route's steps.
    pub name: Option<String>,
    pub first: Vec<String>,
    pub legs: Vec<Leg>,
}

/// A service, and where it puts what it reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leg {
    pub service: String,
    pub filter: bool,
    pub deadline: Option<Duration>,
    /// Alternatives, sorted. Empty for a last step.
    pub next: Vec<String>,
    pub dead_letters: Vec<String>,
}

impl Route {
    /// The topics that records are meant to pass through.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.first.iter().chain(self.legs.iter().flat_map(|leg| &leg.next)).map(String::as_str)
    }

    pub fn dead_letters(&self) -> impl Iterator<Item = &str> {
        self.legs.iter().flat_map(|leg| &leg.dead_letters).map(String::as_str)
    }

    /// Its topics, and then its dead-letter topics.
    pub fn named_topics(&self) -> impl Iterator<Item = &str> {
        self.topics().chain(self.dead_letters())
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{}: ", parse::quoted(name))?;
        }
        f.write_str(&self.first.join("|"))?;
        for leg in &self.legs {
            write!(f, " > {}", parse::quoted(&leg.service))?;
            if leg.filter {
                f.write_str("?")?;
            }
            if let Some(deadline) = leg.deadline {
                write!(f, "[{}]", humantime::format_duration(deadline))?;
            }
            let dead_letters = leg.dead_letters.iter().map(|topic| format!("{topic}!"));
            let topics: Vec<String> = leg.next.iter().cloned().chain(dead_letters).collect();
            if !topics.is_empty() {
                write!(f, " > {}", topics.join("|"))?;
            }
        }
        Ok(())
    }
}
