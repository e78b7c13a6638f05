mod needs;

use std::io;

use clap::builder::PossibleValuesParser;
use hopline_cluster::Settings;
use hopline_cluster::access::{self, Need};
use hopline_cluster::doctor::{self, Status};

use self::needs::{COMMANDS, Command, Scope};
use crate::args::{FormatArgs, KafkaArgs, ReportPrefixArgs, SourceArgs, TopicPrefixArgs};
use crate::output::doctor::{Diagnosis, Grants};
use crate::output::{Format, tell};
use crate::{Exit, block_on, unless_closed};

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
        ignore_case = true,
        value_parser = PossibleValuesParser::new(COMMANDS.map(|command| command.name))
    )]
    commands: Vec<String>,
    /// Whom the printed ACLs are for, as User:NAME [default: the login's user, the token's subject or the
    /// certificate's name]
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    principal: Option<String>,
    #[command(flatten)]
    jaws: TopicPrefixArgs,
    #[command(flatten)]
    reports: ReportPrefixArgs,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let scope = Scope {
            source: self.source.options()?,
            jaws: self.jaws.names(),
            report_prefix: self.reports.report_prefix.clone(),
        };
        let settings = self.kafka.settings()?;
        let is_named = |command: &Command| self.commands.iter().any(|name| name.eq_ignore_ascii_case(command.name));
        let chosen = COMMANDS.iter().filter(|command| self.commands.is_empty() || is_named(command));
        let tested = chosen.clone().filter(|command| command.traces || is_named(command));
        let needs = Need::least(tested.flat_map(|command| (command.needs)(&scope)));

        let examination = block_on(async { Ok(doctor::examine(&settings, &needs).await?) })?;

        let known = self.principal.as_deref().or(examination.principal.as_deref());
        let principal = known.unwrap_or(UNKNOWN_PRINCIPAL);
        let grants = chosen.map(|command| grants(command, &scope, &settings, principal)).collect();
        let diagnosis = Diagnosis { settings: settings.shown(), findings: &examination.findings, grants };
        unless_closed(match self.output.format {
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
