//! Child processes that cannot outlive their owner.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// Leaves a watcher beside the program. Its input closes when the owner lets go or dies, even by SIGKILL,
/// and it then ends the process group, which holds only the program, its children and the watcher.
const WATCHER: &str = r#"exec 3<&0; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;

/// A background program. It is killed when this is dropped, or when the owning process ends in any way.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts the program and arguments of `command`, with its added variables. All output goes to `log`.
    pub fn spawn(command: &Command, log: &Path) -> Result<Process> {
        let file = File::create(log).with_context(|| format!("cannot create {}", log.display()))?;
        let child = Command::new("sh")
            .args(["-c", WATCHER, "sh"])
            .arg(command.get_program())
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .stdin(Stdio::piped())
            .stdout(file.try_clone()?)
            .stderr(file)
            .process_group(0)
            .spawn()
            .context("cannot start sh")?;
        Ok(Process { child, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What the program has written so far.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(&self.log)?).into_owned())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// How it ended, once it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Fails, with the program's output, if it has ended.
    pub fn check_running(&mut self) -> Result<()> {
        match self.status()? {
            Some(status) => bail!("it ended with {status}:\n{}", self.log()?),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the watcher's input first.
        let _ = self.child.wait();
    }
}

/// Runs `command` to its end and returns its stdout. A failure carries all that it wrote.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.output().with_context(|| format!("cannot start {}", program.display()))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    Ok(stdout)
}

/// Checks that `program` is on the PATH, or says which Debian and Homebrew packages provide it.
pub fn require(program: &str, debian: &str, homebrew: &str) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    ensure!(
        std::env::split_paths(&path).any(|dir| dir.join(program).is_file()),
        "`{program}` is not on the PATH; install it with `apt-get install {debian}` or `brew install {homebrew}`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropping_a_process_ends_it() {
        let dir = tempfile::tempdir().unwrap();
        let process = Process::spawn(Command::new("sleep").arg("600"), &dir.path().join("log")).unwrap();
        let mut probe = Command::new("sh");
        probe.args(["-c", &format!("kill -0 {}", process.id())]);
        assert!(output(&mut probe).is_ok());
        drop(process);
        assert!(output(&mut probe).is_err());
    }

    #[test]
    fn a_missing_program_is_named_with_its_package() {
        let error = require("no-such-program", "its-deb", "its-formula").unwrap_err().to_string();
        assert!(error.contains("`no-such-program`") && error.contains("apt-get install its-deb"), "{error}");
    }
}
