use std::fs;
use std::path::PathBuf;

use anyhow::anyhow;

use crate::Exit;

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopline man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for the pages; it is made if it is missing
    #[arg(value_name = "DIR")]
    dir: PathBuf,
}

impl Args {
    pub fn run(self, tree: clap::Command) -> anyhow::Result<Exit> {
        let written = fs::create_dir_all(&self.dir).and_then(|()| clap_mangen::generate_to(tree, &self.dir));
        written.map(|()| Exit::Fine).map_err(|error| {
            anyhow!("cannot write to {}: {error}; give a folder that you can write to", self.dir.display())
        })
    }
}
