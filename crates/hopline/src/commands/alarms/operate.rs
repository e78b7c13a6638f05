//! The commands that change alarms.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ArgGroup;
use hopline_alarms::model::{Activation, DisabledOverride, Override, Reason, Severity, ShelvedOverride, Status};
use hopline_alarms::{Filtered, Operation, Rule, Who};
use hopline_runtime::values::{self, Time};
use hopline_runtime::{clock_ms, text};

use super::{Place, exit_of};
use crate::output::{print_lines, tell};
use crate::{Exit, block_on};

#[derive(clap::Args)]
pub struct Targets {
    /// The alarms
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Raise {
    /// Say what is wrong
    #[arg(long, value_name = "TEXT", group = "kind")]
    note: Option<String>,
    /// As a channel error: its source cannot be read
    #[arg(long, value_name = "TEXT", group = "kind")]
    error: Option<String>,
    /// With an EPICS severity
    #[arg(long, value_name = "MINOR|MAJOR|INVALID", group = "kind", requires = "stat")]
    sevr: Option<Severity>,
    /// And its status, such as HIHI
    #[arg(long, value_name = "STATUS", requires = "sevr")]
    stat: Option<Status>,
    #[command(flatten)]
    targets: Targets,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("end").required(true)))]
pub struct Shelve {
    /// For how long
    #[arg(long = "for", visible_alias = "duration", value_name = "DURATION", group = "end", value_parser = values::duration)]
    duration: Option<Duration>,
    /// Until when, as RFC 3339 or epoch milliseconds
    #[arg(long, value_name = "TIME", group = "end")]
    until: Option<Time>,
    /// End it sooner if the alarm clears
    #[arg(long, alias = "oneshot")]
    one_shot: bool,
    /// The kind of reason, as JAWS records it
    #[arg(long, value_name = "stale-alarm|chattering-fleeting-alarm|other", default_value = "other")]
    reason: Reason,
    /// Why, in your own words
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    #[command(flatten)]
    targets: Targets,
}

#[derive(clap::Args)]
pub struct Disable {
    /// Why, in your own words
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    #[command(flatten)]
    targets: Targets,
}

/// Suppress every alarm that matches a rule now, or release them again. With no name, list the filters
#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("rule").multiple(true).requires("filter")),
    after_help = "Examples:
  hopline alarms filter 'Hall A is down' --location HallA -b localhost:9092
  hopline alarms filter 'Hall A is down' --remove -b localhost:9092"
)]
pub struct Filter {
    /// What the filter is called
    #[arg(value_name = "FILTER")]
    filter: Option<String>,
    /// The alarms in this location, or within it
    #[arg(long, group = "rule")]
    location: Option<String>,
    /// Those of this system
    #[arg(long, group = "rule")]
    system: Option<String>,
    /// Those of this class
    #[arg(long, alias = "action", group = "rule")]
    class: Option<String>,
    /// Those whose whole name matches
    #[arg(long, value_name = "REGEX", group = "rule")]
    name: Option<String>,
    /// Release the alarms that have this filter
    #[arg(long, requires = "filter", conflicts_with = "rule")]
    remove: bool,
    #[command(flatten)]
    place: Place,
}

pub fn who() -> Who {
    Who::here("hopline")
}

impl Targets {
    pub fn apply(self, operation: Operation, done: &str) -> anyhow::Result<Exit> {
        block_on(async { Ok(self.place.console().await?.operate(&self.names, &operation, &who()).await?) })?;
        self.names.iter().for_each(|name| tell(&format!("{name}: {done}")));
        Ok(Exit::Fine)
    }
}

impl Raise {
    pub fn run(self) -> anyhow::Result<Exit> {
        let activation = match (self.note, self.error, self.sevr.zip(self.stat)) {
            (Some(note), ..) => Activation::NoteActivation { note },
            (_, error @ Some(_), _) => Activation::ChannelErrorActivation { error },
            (.., Some((sevr, stat))) => Activation::EPICSActivation { sevr, stat },
            _ => Activation::Activation {},
        };
        self.targets.apply(Operation::Activate(activation), "raised")
    }
}

impl Shelve {
    pub fn run(self) -> anyhow::Result<Exit> {
        let now_ms = clock_ms();
        let after = self.duration.map(|time| now_ms.saturating_add(time.as_millis().try_into().unwrap_or(i64::MAX)));
        let expiration = after.or_else(|| self.until?.resolve(now_ms)).filter(|ms| *ms > now_ms);
        let expiration = expiration.context("that shelve would be over already; give a time to come")?;
        let shelved =
            ShelvedOverride { oneshot: self.one_shot, expiration, reason: self.reason, comments: self.comment };
        self.targets
            .apply(Operation::Set(Override::Shelved(shelved)), &format!("shelved until {}", text::time(expiration)))
    }
}

impl Disable {
    pub fn run(self) -> anyhow::Result<Exit> {
        self.targets.apply(Operation::Set(Override::Disabled(DisabledOverride { comments: self.comment })), "disabled")
    }
}

impl Filter {
    pub fn run(self) -> anyhow::Result<Exit> {
        let Filter { filter, location, system, class, name, remove, place } = self;
        let Some(filter) = filter else {
            return block_on(async {
                let mut console = place.console().await?;
                print_lines(console.filters().await?.iter().map(|(name, count)| format!("{name}: {count} alarms")))?;
                Ok(exit_of(&console))
            });
        };
        let has_rule = [&location, &system, &class, &name].iter().any(|part| part.is_some());
        ensure!(
            remove || has_rule,
            "the filter has no rule; give --location, --system, --class or --name, or else --remove"
        );
        ensure!((1..=1024).contains(&filter.len()), "a filter's name has 1 to 1024 bytes");
        let rule = Rule { location, system, class, name };
        let filtering = async { Ok(place.console().await?.filter(&filter, has_rule.then_some(&rule), &who()).await?) };
        let Filtered { filtered, released, unfilterable, in_other_filters } = block_on(filtering)?;
        let counts = [
            (filtered, "filtered"),
            (released, "released"),
            (unfilterable, "left, since their class is not filterable"),
            (in_other_filters, "left in the filter that they have"),
        ];
        print_lines(
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} alarms {what}")),
        )?;
        Ok(Exit::Fine)
    }
}
