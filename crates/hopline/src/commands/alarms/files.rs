//! Import and export.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use hopline_alarms::{Topic, Write, files};
use hopline_runtime::files::read_file;

use super::{Place, exit_of, operate};
use crate::output::{self, tell};
use crate::{Exit, block_on};

const FAULTS_SHOWN: usize = 20;
const FILE_BYTES_MAX: u64 = 1 << 30;
/// What makes an inventory.
const INVENTORY: [Topic; 5] = [Topic::Systems, Topic::Locations, Topic::Actions, Topic::Alarms, Topic::Overrides];

/// Write the records of JAWS files. Every file is checked before any is written
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopline alarms import inventory/ -b localhost:9092
  hopline alarms import --kind alarms pumps.txt -b localhost:9092")]
pub struct Import {
    /// Files and folders. Each is named after its kind, or lies in a folder that is: systems, locations, actions,
    /// alarms (or instances), activations or overrides
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The kind of all the files, whatever their names
    #[arg(long, value_name = "KIND")]
    kind: Option<Topic>,
    #[command(flatten)]
    place: Place,
}

/// Print a topic's records as a JAWS file, or write the whole inventory to a folder
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopline alarms export overrides -b localhost:9092
  hopline alarms export --dir inventory -b localhost:9092")]
pub struct Export {
    /// systems, locations, actions, alarms, activations, overrides, or one of the three effective topics
    #[arg(value_name = "KIND", required_unless_present = "dir", conflicts_with = "dir")]
    kind: Option<Topic>,
    /// A folder for the files systems, locations, actions, alarms and overrides
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

impl Import {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (mut writes, mut faults) = (Vec::<Write>::new(), Vec::new());
        let found = self.paths.iter().map(|path| self.find(path)).collect::<anyhow::Result<Vec<_>>>()?;
        for (path, topic) in found.concat() {
            let unread = |why| anyhow!("cannot read {}: {why}; check its rights, or split a large one", path.display());
            let bytes = read_file(&path, FILE_BYTES_MAX).map_err(unread)?;
            match files::read(topic, &bytes) {
                Ok(read) => writes.extend(read),
                Err(wrong) => {
                    faults.extend(wrong.iter().map(|(line, why)| format!("{} line {line}: {why}", path.display())))
                }
            }
        }
        faults.iter().take(FAULTS_SHOWN).for_each(|fault| tell(fault));
        ensure!(
            faults.is_empty(),
            "{} lines are wrong, so nothing was written; mend them, and import again",
            faults.len()
        );
        let counts = Topic::ALL.map(|topic| (writes.iter().filter(|write| write.topic == topic).count(), topic));
        block_on(async { Ok(self.place.console().await?.send(writes, &operate::who()).await?) })?;
        let counts = Vec::from_iter(
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, topic)| format!("{count} {}", topic.word())),
        );
        let counts = if counts.is_empty() { "nothing".to_owned() } else { counts.join(", ") };
        output::print_lines([format!("imported {counts}")]).map(|()| Exit::Fine)
    }

    /// The files that a path stands for.
    fn find(&self, path: &Path) -> anyhow::Result<Vec<(PathBuf, Topic)>> {
        let named = |path: &Path| path.file_stem()?.to_str()?.parse::<Topic>().ok();
        // A folder that `export --dir` filled holds several kinds, whatever its own name.
        let of_folder =
            |dir: &Path| named(dir).filter(|_| !INVENTORY.iter().all(|kind| dir.join(kind.word()).exists()));
        fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        if !path.is_dir() {
            let kind = self.kind.or(path.parent().and_then(of_folder)).or(named(path));
            let kind =
                kind.with_context(|| format!("the name of {} does not tell its kind; pass --kind", path.display()))?;
            return Ok(vec![(path.to_owned(), kind)]);
        }
        let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", path.display()))?;
        entries.retain(|entry| !entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
        entries.sort();
        let mut found = Vec::new();
        for entry in entries {
            match (self.kind.or(of_folder(path)), named(&entry)) {
                (Some(kind), _) if entry.is_file() => found.push((entry, kind)),
                (None, Some(_)) => found.extend(self.find(&entry)?),
                _ => tell(&format!("passing over {}", entry.display())),
            }
        }
        if found.is_empty() {
            bail!("{} has no file that is named after a kind; pass --kind", path.display());
        }
        Ok(found)
    }
}

impl Export {
    pub fn run(self) -> anyhow::Result<Exit> {
        block_on(async {
            let mut console = self.place.console().await?;
            for topic in self.kind.as_ref().map_or(&INVENTORY[..], std::slice::from_ref) {
                let text = String::from_iter(console.export(*topic).await?.into_iter().map(|line| line + "\n"));
                match self.dir.as_ref().map(|dir| (dir, dir.join(topic.word()))) {
                    Some((dir, file)) => {
                        let written = fs::create_dir_all(dir).and_then(|()| fs::write(&file, text));
                        written.with_context(|| format!("cannot write {}", file.display()))?;
                    }
                    None => output::print(text)?,
                }
            }
            Ok(exit_of(&console))
        })
    }
}
