//! The columns of the reports, for whatever declares them: report topics, their schemas, and Flink's tables.

use super::Report;

/// Every report topic's name starts with this, unless another prefix is asked for.
pub const TOPIC_PREFIX: &str = "hopline_report_";

/// What a column holds. Any column may also be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Int,
    Long,
    Double,
    Bool,
}

impl Kind {
    pub fn of(column: &str) -> Kind {
        match column {
            "pipeline" | "origin_service" | "this_topic" | "producer_service" | "topic" | "edge_type"
            | "consumer_service" | "trace_id" | "last_service" | "last_topic" | "key" | "waiting_for" | "reason"
            | "next_topic" | "key_encoding" | "detail" | "service" => Kind::Text,
            "hop_count" | "last_hop_count" | "partition" => Kind::Int,
            "avg_latency_ms" | "p50_ms" | "p95_ms" | "p99_ms" | "drop_rate" | "duplicate_rate" => Kind::Double,
            "inferred" => Kind::Bool,
            _ => Kind::Long,
        }
    }
}

impl Report {
    /// In the order of the values of a row. Protobuf numbers its fields by it, so a new column goes last.
    pub fn columns(self) -> Vec<&'static str> {
        self.windowed(match self {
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
        })
    }

    /// The columns that tell one row from another. On a report topic, a row's key is the compact JSON
    /// object of these, in this order. A backlog row of `stuck_trace` has no trace, and adds `partition`.
    pub fn key_columns(self) -> Vec<&'static str> {
        self.windowed(match self {
            Report::Latency | Report::LatencyPercentiles => "pipeline origin_service this_topic",
            Report::Topology => "pipeline origin_service producer_service topic",
            Report::BipartiteTopology => "pipeline edge_type producer_service topic consumer_service origin_service",
            Report::HopDistribution => "pipeline this_topic hop_count",
            Report::Coverage => "pipeline this_topic origin_service",
            Report::StuckTrace => "trace_id last_topic waiting_for next_topic",
            Report::Delivery => "pipeline topic service next_topic",
        })
    }

    fn windowed(self, own: &'static str) -> Vec<&'static str> {
        let window = if self == Report::StuckTrace { "" } else { "window_start window_end" };
        window.split_whitespace().chain(own.split_whitespace()).collect()
    }
}
