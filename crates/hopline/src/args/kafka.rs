//! How to reach Kafka.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue};
use hopline_cluster::Settings;
use hopline_runtime::Secret;

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka (also from HOPLINE_KAFKA_* variables)")]
pub struct KafkaArgs {
    /// Brokers to start from
    #[arg(short, long, value_name = "HOST:PORT,…")]
    pub bootstrap_server: Option<String>,
    /// Client settings, as a Java or librdkafka properties file
    #[arg(short = 'F', long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// One client setting; may be repeated
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

impl KafkaArgs {
    pub fn settings(&self) -> Result<Settings, hopline_cluster::Error> {
        load(self.bootstrap_server.as_deref(), self.command_config.as_deref(), &self.settings, env::vars_os())
    }

    /// The flags that take any tool to the same cluster. Those of -X stay out, since they may be secret.
    pub fn words(&self, settings: &Settings) -> Vec<String> {
        let file = self.command_config.iter().flat_map(|file| ["--command-config".into(), file.display().to_string()]);
        ["--bootstrap-server".into(), servers(settings)].into_iter().chain(file).collect()
    }

    /// None when there is no flag, and no variable names a broker.
    pub fn settings_if_any(&self) -> Result<Option<Settings>, hopline_cluster::Error> {
        let has_flags = self.bootstrap_server.is_some() || self.command_config.is_some() || !self.settings.is_empty();
        match self.settings() {
            Err(hopline_cluster::Error::NoBootstrap) if !has_flags => Ok(None),
            settings => settings.map(Some),
        }
    }
}

/// Merges the settings, and tells of their warnings.
pub fn load(
    bootstrap: Option<&str>,
    file: Option<&Path>,
    pairs: &[String],
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Settings, hopline_cluster::Error> {
    let variables = variables.map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let settings = Settings::load(bootstrap, file, pairs, variables)?;
    for warning in settings.warnings() {
        output::tell(&format!("warning: {warning}"));
    }
    Ok(settings)
}

/// As -b takes them.
pub fn servers(settings: &Settings) -> String {
    Vec::from_iter(settings.bootstrap().iter().map(ToString::to_string)).join(",")
}

/// `-X sasl.password SECRET`, or a value with a space and no quotes, leaves a word that clap would quote.
pub fn mask_stray_secret(mut error: clap::Error) -> clap::Error {
    let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let after_settings = words.windows(3).filter(|three| three[0] == "-X" && !three[2].starts_with("--"));
    for stray in after_settings.map(|three| ContextValue::String(three[2].clone())) {
        for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue] {
            if error.get(kind) == Some(&stray) {
                error.insert(kind, ContextValue::String(format!("{} (the word after -X's value)", Secret::MASK)));
            }
        }
    }
    error
}
