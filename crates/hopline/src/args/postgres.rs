//! Which outbox is meant.

use hopline_outbox::{Encoding, Layout, Mode, Options, Outbox};

#[derive(clap::Args)]
#[command(next_help_heading = "Outbox")]
pub struct OutboxArgs {
    /// The database, as postgres://USER@HOST/NAME or as key=value pairs; PG* variables give what is left out
    #[arg(long, value_name = "URL")]
    pub postgres: Option<String>,
    /// The table, perhaps with its schema [default: hopline_outbox; in the other layouts, outbox]
    #[arg(long, value_name = "TABLE")]
    table: Option<String>,
    /// The table's columns [default: as it was set up, else hopline]
    #[arg(long, value_name = "hopline|goharvest|debezium")]
    layout: Option<Layout>,
    /// Ask the table, or follow logical replication [default: as it was set up, else poll; for debezium, cdc]
    #[arg(long, value_name = "poll|cdc")]
    mode: Option<Mode>,
    /// An option of Debezium's event router, as route.topic.replacement=orders; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    router: Vec<(String, String)>,
    /// How the debezium layout writes keys; json-string is as Connect's JSON converter [default: raw]
    #[arg(long, value_name = "raw|json-string")]
    key_format: Option<Encoding>,
    /// How the debezium layout writes values [default: raw]
    #[arg(long, value_name = "raw|json-string")]
    value_format: Option<Encoding>,
}

impl OutboxArgs {
    pub fn outbox(&self) -> Result<Outbox, hopline_outbox::Error> {
        let mut options = Options::new(self.postgres.clone().unwrap_or_default());
        (options.table, options.layout, options.mode) = (self.table.clone(), self.layout, self.mode);
        options.router.key_encoding = self.key_format.unwrap_or(Encoding::Raw);
        options.router.value_encoding = self.value_format.unwrap_or(Encoding::Raw);
        self.router.iter().try_for_each(|(name, value)| options.router.set(name, value))?;
        Outbox::new(options)
    }

    /// Whether any of these flags was given.
    pub fn is_given(&self) -> bool {
        let OutboxArgs { postgres, table, layout, mode, router, key_format, value_format } = self;
        let formats = key_format.or(*value_format);
        postgres.is_some()
            || table.is_some()
            || layout.is_some()
            || mode.is_some()
            || formats.is_some()
            || !router.is_empty()
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}
