//! The eight reports: their names, their columns, and how traces add up to their rows.

mod columns;
mod delivery;
mod durations;
mod flow;
mod schemas;
mod stuck;
mod table;
mod tally;

use std::fmt;
use std::str::FromStr;

pub use columns::{Kind, TOPIC_PREFIX};
pub(crate) use delivery::Delivered;
pub(crate) use durations::Histogram;
pub(crate) use flow::footprint;
pub use stuck::StuckRow;
pub use table::Table;
pub(crate) use tally::Tally;

use hopline_runtime::text::closest;

/// A row's values, in the order of [`Report::columns`].
pub type Row = Vec<serde_json::Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Report {
    Latency,
    LatencyPercentiles,
    Topology,
    BipartiteTopology,
    HopDistribution,
    Coverage,
    StuckTrace,
    Delivery,
}

impl Report {
    pub const ALL: [Report; 8] = [
        Report::Delivery,
        Report::StuckTrace,
        Report::Latency,
        Report::LatencyPercentiles,
        Report::Topology,
        Report::BipartiteTopology,
        Report::HopDistribution,
        Report::Coverage,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Report::Latency => "latency",
            Report::LatencyPercentiles => "latency_percentiles",
            Report::Topology => "topology",
            Report::BipartiteTopology => "bipartite_topology",
            Report::HopDistribution => "hop_distribution",
            Report::Coverage => "coverage",
            Report::StuckTrace => "stuck_trace",
            Report::Delivery => "delivery",
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Report {
    type Err = String;

    fn from_str(text: &str) -> Result<Report, String> {
        let name = text.to_lowercase().replace('-', "_");
        Report::ALL.into_iter().find(|report| report.name() == name).ok_or_else(|| {
            let names = Report::ALL.map(Report::name);
            let guess = closest(&name, names).map(|name| format!("did you mean {name}? ")).unwrap_or_default();
            format!("no such report; {guess}The reports are {}", names.join(", "))
        })
    }
}
