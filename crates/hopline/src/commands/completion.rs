use clap_complete::Shell;

use crate::{Exit, output};

/// Print the script with which a shell completes commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopline completion bash > ~/.local/share/bash-completion/completions/hopline
  hopline completion zsh > ~/.zfunc/_hopline
  hopline completion fish > ~/.config/fish/completions/hopline.fish")]
pub struct Args {
    /// The shell
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub fn run(self, mut tree: clap::Command) -> anyhow::Result<Exit> {
        // It would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut tree, "hopline", &mut script);
        output::print(&script).map(|()| Exit::Fine)
    }
}
