//! Which rights each command needs. The features list their own, and this puts them together.

use std::collections::BTreeSet;

use hopline_alarms::{Names, Topic};
use hopline_cluster::access::Operation::{Describe, DescribeConfigs, Read, Write};
use hopline_cluster::access::{Name, Need, Right};
use hopline_inspect::rights;
use hopline_journey::{Options, Route};

/// A command that reaches Kafka, and the rights that it needs.
pub struct Command {
    pub name: &'static str,
    pub needs: fn(&Scope) -> Vec<Need>,
    /// Many principals are meant only to trace, so another command's access is tested only when `--for` names it.
    pub traces: bool,
}

/// What the rights follow from.
pub struct Scope {
    pub source: Options,
    pub jaws: Names,
    pub report_prefix: String,
}

pub const COMMANDS: [Command; 16] = [
    Command { name: "report", needs: tracing, traces: true },
    Command { name: "trace", needs: tracing, traces: true },
    Command { name: "routes", needs: tracing, traces: true },
    Command { name: "serve", needs: serve, traces: true },
    Command { name: "publish-reports", needs: publish_reports, traces: false },
    Command { name: "serve-alarms", needs: serve_alarms, traces: false },
    Command { name: "flink", needs: flink, traces: false },
    Command { name: "why", needs: |scope| rights::why(&topics(scope)), traces: false },
    Command { name: "inspect", needs: |scope| rights::inspect(&topics(scope)), traces: false },
    Command { name: "get-offsets", needs: |scope| rights::get_offsets(&topics(scope)), traces: false },
    Command { name: "transactions", needs: |scope| rights::transactions(&topics(scope)), traces: false },
    Command { name: "abort", needs: |scope| rights::abort(&topics(scope)), traces: false },
    Command { name: "gateway", needs: |scope| hopline_gateway::rights(&scope.source.marker_topic), traces: false },
    Command { name: "outbox", needs: outbox, traces: false },
    Command { name: "alarms", needs: |scope| hopline_alarms::rights(&scope.jaws), traces: false },
    Command { name: "demo", needs: |_| hopline_demo::rights(), traces: false },
];

fn tracing(scope: &Scope) -> Vec<Need> {
    hopline_journey::rights(&scope.source)
}

fn serve(scope: &Scope) -> Vec<Need> {
    let proof = rights::proof().map(|right| Need::optional(right, "to show that a transaction hangs"));
    Need::least(tracing(scope).into_iter().chain(proof))
}

fn publish_reports(scope: &Scope) -> Vec<Need> {
    hopline_monitor::export::rights(&scope.report_prefix)
}

/// What `serve --schema-registry` needs besides. It is a client of the JAWS topics, and never runs the processor.
fn serve_alarms(Scope { jaws, .. }: &Scope) -> Vec<Need> {
    let on = |operation, topic| Right::topic(operation, Name::literal(&jaws.of(topic)));
    let present = Topic::ALL.map(|topic| Need::required(on(Describe, topic), "checks that it is there"));
    Need::least(present.into_iter().chain([
        Need::required(on(Read, Topic::EffectiveAlarms), "the alarms' states"),
        Need::required(on(Read, Topic::Overrides), "who set each override"),
        Need::required(Right::topic(Read, Name::literal(&jaws.leader())), "whether a processor is running"),
        Need::optional(on(Write, Topic::Overrides), "for what operators do on the page"),
    ]))
}

fn flink(scope: &Scope) -> Vec<Need> {
    let mut needs = hopline_journey::flink::rights(&scope.source, &scope.report_prefix);
    // It then suggests routes first, as `routes` does, and any topic may be a step's output.
    if scope.source.routes.is_empty() {
        needs.extend(tracing(scope).into_iter().filter(|need| !need.optional));
        let compaction = Right::topic(DescribeConfigs, Name::Any);
        needs.push(Need::optional(compaction, "whether compaction may have removed outputs"));
    }
    Need::least(needs)
}

fn outbox(scope: &Scope) -> Vec<Need> {
    hopline_outbox::internal::rights(&topics(scope))
}

/// Those of the routes, or with none, all.
fn topics(scope: &Scope) -> Vec<Name> {
    let named = scope.source.routes.iter().flat_map(Route::named_topics);
    let named = BTreeSet::from_iter(named.map(Name::literal));
    if named.is_empty() { vec![Name::Any] } else { Vec::from_iter(named) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command with Kafka's flags, and the entries that hold its rights.
    const ENTRIES: [(&[&str], &[&str]); 15] = [
        (&["demo"], &["demo"]),
        (&["serve"], &["serve", "publish-reports", "serve-alarms"]),
        (&["report"], &["report"]),
        (&["trace"], &["trace"]),
        (&["routes"], &["routes"]),
        (&["why"], &["why", "abort"]),
        (&["inspect"], &["inspect"]),
        (&["get-offsets"], &["get-offsets"]),
        (&["transactions"], &["transactions", "abort"]),
        (&["gateway", "gateway init"], &["gateway"]),
        (&["flink sql", "flink init"], &["flink"]),
        (&["outbox init", "outbox run"], &["outbox"]),
        (&["alarms init", "alarms run", "alarms list", "alarms filter", "alarms import", "alarms export"], &["alarms"]),
        (&["alarms raise", "alarms clear", "alarms ack", "alarms shelve", "alarms unshelve"], &["alarms"]),
        (&["alarms disable", "alarms enable"], &["alarms"]),
    ];
    /// `doctor` only asks about rights, and the other two never connect to Kafka.
    const NEED_NONE: [&str; 3] = ["doctor", "outbox status", "outbox poison"];

    #[test]
    fn every_command_with_kafka_flags_has_an_entry() {
        let all = crate::cli::every_command();
        let has_flags =
            |command: &clap::Command| command.get_arguments().any(|flag| flag.get_long() == Some("bootstrap-server"));
        assert_eq!(
            BTreeSet::from_iter(all.iter().filter(|(_, command)| has_flags(command)).map(|(words, _)| words.as_str())),
            BTreeSet::from_iter(ENTRIES.iter().flat_map(|(commands, _)| commands.iter().copied()).chain(NEED_NONE)),
            "add a new command's rights to COMMANDS and docs/acls.md, and name their entry in ENTRIES"
        );
        assert_eq!(
            BTreeSet::from_iter(ENTRIES.iter().flat_map(|(_, entries)| entries.iter().copied())),
            BTreeSet::from(COMMANDS.map(|command| command.name))
        );
    }
}
