//! What the demo prints: its address, and commands to paste into another shell.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

const PROGRAM: &str = "hopline";

pub struct Welcome {
    pub url: String,
    /// Addresses alone: other settings may be secret.
    pub brokers: String,
    pub config: PathBuf,
    /// Unlike a user's cluster, the embedded broker needs nothing but its address.
    pub is_embedded: bool,
}

impl Welcome {
    pub fn write(&self) -> io::Result<()> {
        let (program, config, key) = (program()?, self.config.to_string_lossy(), hopline_demo::first_stuck_key());
        let commands: [(&str, &[&str]); 3] = [
            ("Where is one order?", &["trace", "--key", &key]),
            ("What is stuck, and why?", &["report", "stuck_trace"]),
            ("How long do orders take?", &["report", "latency", "--window", "all"]),
        ];
        let mut text = format!("\nThe demo is running, and a few orders are stuck. Open\n\n  {}\n\n", self.url);
        let settings = if self.is_embedded { "" } else { ", adding any -F, -X or variables that you gave the demo" };
        text += &format!("Or ask in another shell{settings}:\n\n");
        for (question, words) in commands {
            let words = [&[program.as_str()], words, &["-b", &self.brokers, "--config", &config]].concat();
            text += &format!("  # {question}\n  {}\n", shlex::try_join(words).map_err(io::Error::other)?);
        }
        if self.is_embedded {
            let command = shlex::try_join([&program, "why", "-b", &self.brokers]).map_err(io::Error::other)?;
            text += &format!(
                "\nPress a button that breaks something, and ask why a consumer is not moving:\n\n  {command}\n"
            );
        }
        writeln!(io::stdout(), "{text}\nCtrl-C ends it, and deletes its topics and files.")
    }
}

/// The bare name only when that leads to this very program, which under `cargo run` it does not.
fn program() -> io::Result<String> {
    let own = fs::canonicalize(env::current_exe()?)?;
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|dir| dir.join(PROGRAM)).find(|file| file.is_file());
    let is_found = found.is_some_and(|file| file.is_absolute() && fs::canonicalize(file).is_ok_and(|file| file == own));
    Ok(if is_found { PROGRAM.to_owned() } else { own.to_string_lossy().into_owned() })
}
