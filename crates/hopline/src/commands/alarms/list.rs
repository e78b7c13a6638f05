use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use hopline_alarms::{Board, Console, Happening, Query, Shown, View};
use hopline_runtime::{Stop, text};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Place, exit_of};
use crate::args::FormatArgs;
use crate::output::{Rows, tell};
use crate::{Exit, block_on, unless_closed};

const COLUMNS: [&str; 14] = [
    "name",
    "state",
    "since_ms",
    "active",
    "note",
    "priority",
    "class",
    "system",
    "locations",
    "masked_by",
    "rationale",
    "corrective_action",
    "overrides",
    "suppressed",
];
const HISTORY_COLUMNS: [&str; 7] = ["time", "event", "detail", "state", "user", "producer", "host"];
const LOOK_EVERY: Duration = Duration::from_millis(100);
const TROUBLE_EVERY: Duration = Duration::from_secs(5);

/// Show the alarms, those that call for an operator first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline alarms list --active --follow -b localhost:9092")]
pub struct Args {
    /// Only those with these words in their name, class, system, locations or note
    #[arg(value_name = "WORD")]
    search: Vec<String>,
    /// Only those that call for an operator
    #[arg(long, group = "choice")]
    active: bool,
    /// Only those that are disabled, filtered, masked, shelved or in an on-delay
    #[arg(long, group = "choice")]
    suppressed: bool,
    /// In place of the list, what has happened to one alarm, and who did it
    #[arg(long, value_name = "NAME", group = "choice", conflicts_with = "search")]
    history: Option<String>,
    /// Go on to show each change, until stopped
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        block_on(async {
            let showing = async {
                let console = self.place.console().await?;
                match &self.history {
                    Some(name) => self.show_history(console, name).await,
                    None => self.show_list(Board::load(console).await?).await,
                }
            };
            if !self.follow {
                return showing.await;
            }
            tokio::select! {
                exit = showing => exit,
                () = Stop::on_signals()?.asked() => Ok(Exit::Fine),
            }
        })
    }

    async fn show_list(&self, mut board: Board) -> anyhow::Result<Exit> {
        let view = if self.active {
            View::Active
        } else if self.suppressed {
            View::Suppressed
        } else {
            View::All
        };
        let query = Query::new(view, &self.search.join(" "));
        let mut rows =
            Rows::new(self.output.format, &COLUMNS, &["name", "state", "priority", "system", "note", "suppressed"]);
        let mut matching = Vec::from_iter(board.alarms.values().filter(|shown| query.matches(shown)));
        matching.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let mut written = matching.iter().try_for_each(|shown| rows.write(&cells(shown))).and_then(|()| rows.flush());
        let mut listed = BTreeSet::from_iter(matching.iter().map(|shown| shown.name.clone()));
        let (mut trouble, mut asked) = (board.trouble().await?, Instant::now());
        trouble.iter().for_each(|why| tell(why));
        while self.follow && written.is_ok() {
            // One that leaves the choice is shown once more.
            let show = |shown: &Shown, _| {
                if written.is_ok()
                    && (if query.matches(shown) {
                        listed.replace(shown.name.clone());
                        true
                    } else {
                        listed.remove(&shown.name)
                    })
                {
                    written = rows.write(&cells(shown));
                }
            };
            if board.read(show).await? {
                sleep(LOOK_EVERY).await;
            }
            written = written.and_then(|()| rows.flush());
            if asked.elapsed() > TROUBLE_EVERY {
                let now = board.trouble().await?;
                now.iter().filter(|_| now != trouble).for_each(|why| tell(why));
                (trouble, asked) = (now, Instant::now());
            }
        }
        unless_closed(written.and_then(|()| rows.finish()))?;
        Ok(exit_of(&board.console))
    }

    async fn show_history(&self, mut console: Console, name: &str) -> anyhow::Result<Exit> {
        let (mut rows, mut written) =
            (Rows::new(self.output.format, &HISTORY_COLUMNS, &HISTORY_COLUMNS), io::Result::Ok(()));
        let show = |Happening { time_ms, what, detail, who, new_state }| {
            let [user, producer, host] =
                who.map_or_else(Default::default, |who| [who.user, who.producer, who.host].map(Value::from));
            written = rows.write(&[
                json!(text::time(time_ms)),
                json!(what),
                json!(detail),
                json!(new_state),
                user,
                producer,
                host,
            ]);
            if self.follow && written.is_ok() {
                written = rows.flush();
            }
            written.is_ok()
        };
        console.history(name, self.follow, show).await?;
        unless_closed(written.and_then(|()| rows.finish()))?;
        Ok(exit_of(&console))
    }
}

fn cells(shown: &Shown) -> [Value; 14] {
    let row = shown.row();
    let words = row.overrides.iter().filter(|one| one.r#type != hopline_alarms::model::Kind::Latched).map(|one| {
        let by = one.user.as_ref().map(|user| format!(" by {user}"));
        let until = one.until_ms.map(|ms| format!(" until {}", text::time(ms)));
        let comment = one.comment.as_ref().map(|comment| format!(" ({comment})"));
        one.r#type.symbol().to_owned() + &String::from_iter([by, until, comment].into_iter().flatten())
    });
    let mut object = json!(row);
    object["suppressed"] = Some(Vec::from_iter(words).join("; ")).filter(|words| !words.is_empty()).into();
    COLUMNS.map(|column| object[column].take())
}
