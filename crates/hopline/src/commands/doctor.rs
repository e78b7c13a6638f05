use std::collections::BTreeSet;
use std::io;

use clap::builder::PossibleValuesParser;
use hopline_alarms::Names;
use hopline_cluster::Settings;
use hopline_cluster::access::{self, Name, Need};
use hopline_cluster::doctor::{self, Status};
use hopline_inspect::rights;
use hopline_journey::Options;

use crate::args::{KafkaArgs, SourceArgs};
use crate::output::doctor::{Diagnosis, Grants};
use crate::output::{Format, tell};
use crate::{Exit, block_on, unless_closed};

/// A command that reaches Kafka, and the rights that it needs.
struct Command {
    name: &'static str,
    needs: fn(&Scope) -> Vec<Need>,
    /// Many principals are meant only to trace, so another command's access is tested only when `--for` names it.
    traces: bool,
}

/// What the rights follow from.
struct Scope {
    source: Options,
    jaws: Names,
}

const COMMANDS: [Command; 15] = [
    Command { name: "report", needs: tracing, traces: true },
    Command { name: "trace", needs: tracing, traces: true },
    Command { name: "routes", needs: tracing, traces: true },
    Command { name: "serve", needs: serve, traces: true },
    Command { name: "publish-reports", needs: |_| hopline_monitor::export::rights(), traces: false },
    Command { name: "flink", needs: |scope| hopline_journey::flink::rights(&scope.source), traces: false },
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

const UNKNOWN_PRINCIPAL: &str = "User:NAME";

/// Check settings, connection and access, and print the ACLs that each command needs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline doctor -F client.properties --config hopline.toml --for serve")]
pub struct Args {
    /// Check and print only this command's rights; may be repeated [default: print all, and check those that trace]
    #[arg(
        long = "for",
        value_name = "COMMAND",
        value_delimiter = ',',
        value_parser = PossibleValuesParser::new(COMMANDS.map(|command| command.name))
    )]
    commands: Vec<String>,
    /// Whom the printed ACLs are for, as User:NAME [default: the login's user, the token's subject or the
    /// certificate's name]
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    principal: Option<String>,
    /// As for `hopline alarms`: goes before the name of each JAWS topic
    #[arg(long, value_name = "PREFIX", env = "HOPLINE_ALARMS_TOPIC_PREFIX")]
    topic_prefix: Option<Names>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let scope = Scope { source: self.source.options()?, jaws: self.topic_prefix.clone().unwrap_or_default() };
        let settings = self.kafka.settings()?;
        let is_named = |command: &Command| self.commands.iter().any(|name| name == command.name);
        let chosen = COMMANDS.iter().filter(|command| self.commands.is_empty() || is_named(command));
        let tested = chosen.clone().filter(|command| command.traces || is_named(command));
        let needs = Need::least(tested.flat_map(|command| (command.needs)(&scope)));

        let examination = block_on(async { Ok(doctor::examine(&settings, &needs).await?) })?;

        let known = self.principal.as_deref().or(examination.principal.as_deref());
        let principal = known.unwrap_or(UNKNOWN_PRINCIPAL);
        let grants = chosen.map(|command| grants(command, &scope, &settings, principal)).collect();
        let diagnosis = Diagnosis { settings: settings.shown(), findings: &examination.findings, grants };
        unless_closed(match self.format {
            Format::Table => diagnosis.write_text(&mut io::stdout().lock()),
            format => diagnosis.write_rows(format),
        })?;
        if known.is_none() {
            tell(&format!("no token's subject is known, so the ACLs say {UNKNOWN_PRINCIPAL}; pass --principal"));
        }
        let has_failed = examination.findings.iter().any(|finding| finding.status == Status::Failed);
        Ok(if has_failed { Exit::ProblemFound } else { Exit::Fine })
    }
}

fn tracing(scope: &Scope) -> Vec<Need> {
    hopline_journey::rights(&scope.source)
}

fn serve(scope: &Scope) -> Vec<Need> {
    let proof = rights::proof().map(|right| Need::optional(right, "to show that a transaction hangs"));
    Need::least(tracing(scope).into_iter().chain(proof))
}

fn outbox(scope: &Scope) -> Vec<Need> {
    hopline_outbox::internal::rights(&topics(scope))
}

/// Those of the routes, or with none, all.
fn topics(scope: &Scope) -> Vec<Name> {
    let named = scope.source.routes.iter().flat_map(|route| route.topics().chain(route.dead_letters()));
    let named = BTreeSet::from_iter(named.map(Name::literal));
    if named.is_empty() { vec![Name::Any] } else { Vec::from_iter(named) }
}

fn grants(command: &Command, scope: &Scope, settings: &Settings, principal: &str) -> Grants {
    let server = settings.bootstrap()[0].to_string();
    let mut connection = vec!["--bootstrap-server", &server];
    if settings.security().tls.is_some() || settings.security().login.is_some() {
        connection.extend(["--command-config", "admin.properties"]);
    }
    let needs = (command.needs)(scope);
    let lines = |optional| {
        let rights = needs.iter().filter(|need| need.optional == optional).map(|need| &need.right);
        access::commands(rights, principal, &connection)
    };
    Grants { command: command.name, required: lines(false), optional: lines(true) }
}

/// A bare name is a user's.
fn principal(text: &str) -> Result<String, &'static str> {
    let typed = text.split_once(':').filter(|(kind, _)| kind.chars().all(|c| c.is_ascii_alphabetic()));
    match typed.unwrap_or(("User", text)) {
        ("", _) | (_, "") => Err("expected a principal such as User:hopline"),
        // Kafka takes any other spelling too, and then matches nobody.
        (kind, name) if kind.eq_ignore_ascii_case("User") => Ok(format!("User:{name}")),
        _ => Ok(text.to_owned()),
    }
}
