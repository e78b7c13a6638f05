//! The form of a command's answer.

use crate::output::Format;

#[derive(clap::Args)]
pub struct FormatArgs {
    /// The form of the answer: table is for people, and json is one object on each line
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
}
