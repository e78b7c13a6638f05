//! The eight reports: their names, their columns, and how traces add up to their rows.

mod delivery;
mod durations;
mod flow;
mod stuck;
mod table;
mod tally;

use std::fmt;
use std::str::FromStr;

pub(crate) use delivery::Delivered;
pub(crate) use durations::Histogram;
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

    pub fn columns(self) -> Vec<&'static str> {
        let own = match self {
            Report::Latency => {
                "pipeline origin_service this_topic sample_count distinct_traces avg_latency_ms min_latency_ms max_latency_ms"
            }
            Report::LatencyPercentiles => "pipeline origin_service this_topic p50_ms p95_ms p99_ms sample_count",
            Report::Topology => "pipeline origin_service producer_service topic records distinct_traces",
            Report::BipartiteTopology => {
                "pipeline edge_type producer_service topic consumer_service origin_service records distinct_traces"
            }
            Report::HopDistribution => "pipeline this_topic hop_count records distinct_traces",
            Report::Coverage => "pipeline this_topic origin_service distinct_traces records",
            Report::StuckTrace => {
                "trace_id origin_service pipeline last_service last_topic last_hop_count last_seen_ts_ms stuck_for_ms \
                 partition offset key waiting_for reason next_topic offsets key_encoding inferred detail"
            }
            Report::Delivery => {
                "pipeline topic service next_topic arrived dead_lettered aborted dropped pending unproven done \
                 duplicates drop_rate duplicate_rate p50_ms p99_ms"
            }
        };
        let window = if self == Report::StuckTrace { "" } else { "window_start window_end" };
        window.split_whitespace().chain(own.split_whitespace()).collect()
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
