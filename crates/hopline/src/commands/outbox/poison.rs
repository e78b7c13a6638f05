use super::Look;
use crate::output::{self, tell};
use crate::unless_closed;

/// List, retry or discard the rows that cannot be sent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline outbox poison retry 41 57 --postgres postgres://shop@localhost/shop")]
pub struct Poison {
    /// What to do: retry puts dead letters back behind all that is in the outbox, and discard gives rows up for good
    #[arg(value_enum, default_value_t = Action::List, ignore_case = true)]
    action: Action,
    /// The rows, by the ids that the list shows
    #[arg(value_name = "ID", allow_negative_numbers = true)]
    ids: Vec<String>,
    /// Retry or discard all that the list shows
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Do not ask first; the question comes before `discard --all`
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    look: Look,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    List,
    Retry,
    Discard,
}

impl Poison {
    pub async fn run(self) -> anyhow::Result<()> {
        let (outbox, names_rows) = (self.look.outbox.outbox()?, self.all || !self.ids.is_empty());
        anyhow::ensure!(
            names_rows == (self.action != Action::List),
            "retry and discard take the ids of rows, or --all; list takes neither"
        );
        let mut ids = self.ids;
        if ids.is_empty() {
            let mut list = (self.action == Action::List).then(|| output::outbox::poison_rows(self.look.output.format));
            let mut after = 0;
            while let page @ [.., last] = &outbox.poison(after).await?[..] {
                after = last.number;
                match &mut list {
                    Some(list) => {
                        unless_closed(page.iter().try_for_each(|row| list.write(&output::outbox::poison(row))))?
                    }
                    None => ids.extend(page.iter().map(|row| row.id.clone())),
                }
            }
            if after == 0 {
                tell("there are no poison rows");
            }
            if let Some(mut list) = list {
                return unless_closed(list.finish());
            }
        }
        if self.action == Action::Retry {
            return Ok(outbox.retry(&ids).await.map(|()| tell(&format!("{} to be sent again", ids.len())))?);
        }
        let is_agreed =
            !self.all || self.yes || ids.is_empty() || output::ask(&format!("Discard {} rows for good?", ids.len()))?;
        anyhow::ensure!(is_agreed, "nothing was discarded; --yes does it without asking");
        Ok(outbox.discard(&ids).await.map(|()| tell(&format!("{} discarded", ids.len())))?)
    }
}
