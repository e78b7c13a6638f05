//! `[gateway.trace]`.

use hopline_cluster::has_internal_name;
use hopline_isotope::format::MARKER_TOPIC;
use regex::Regex;
use serde::Deserialize;

use super::naming::{NAME_BYTES_MAX, Rule};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// The share of new traces that are kept.
    pub sample: Share,
    /// Of the traces that start here.
    pub pipeline: Name,
    /// The top of the file names it, since every command needs it.
    #[serde(skip)]
    pub marker_topic: String,
    /// Empty for all topics.
    pub include: Vec<Whole>,
    pub exclude: Vec<Whole>,
    /// The first that fits counts.
    #[serde(rename = "service")]
    pub services: Vec<Rule>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            sample: Share(1.0),
            pipeline: Name("unknown".to_owned()),
            marker_topic: MARKER_TOPIC.to_owned(),
            include: Vec::new(),
            exclude: Vec::new(),
            services: Vec::new(),
        }
    }
}

impl Config {
    pub(super) fn traces(&self, topic: &str) -> bool {
        let lists = |patterns: &[Whole]| patterns.iter().any(|pattern| pattern.0.is_match(topic));
        let is_own = has_internal_name(topic) || topic == self.marker_topic || topic == MARKER_TOPIC;
        !is_own && (self.include.is_empty() || lists(&self.include)) && !lists(&self.exclude)
    }
}

/// From 0 to 1.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Share(pub(super) f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Share, Self::Error> {
        (0.0..=1.0).contains(&share).then_some(Share(share)).ok_or("give a share from 0 to 1, such as 0.05 for 5%")
    }
}

impl std::str::FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Share, Self::Err> {
        text.parse().unwrap_or(f64::NAN).try_into()
    }
}

/// Of a pipeline or a service.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub(super) String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Name, String> {
        let fits = (1..=NAME_BYTES_MAX).contains(&name.len());
        fits.then_some(Name(name)).ok_or_else(|| format!("give a name of 1 to {NAME_BYTES_MAX} bytes"))
    }
}

impl std::str::FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Name, String> {
        text.to_owned().try_into()
    }
}

/// A regular expression that has to match all of a name.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Whole(pub(super) Regex);

impl TryFrom<String> for Whole {
    type Error = regex::Error;

    fn try_from(typed: String) -> Result<Whole, regex::Error> {
        // Checked alone first, so that an error points into what the user typed.
        Regex::new(&typed)?;
        Regex::new(&format!("^(?:{typed})$")).map(Whole)
    }
}
