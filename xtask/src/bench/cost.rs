//! What a run of a program costs.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// User and system time.
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    /// Peak resident memory.
    pub peak_bytes: u64,
}

impl Cost {
    /// The cost of a process that began at `start` and still runs. Only Linux tells this.
    pub fn so_far(process_id: u32, start: Instant) -> Result<Cost> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = read_proc(process_id, "stat")?;
        // `utime` and `stime`, counted from the end of the program's name.
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(Cost {
            cpu_seconds: times.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND,
            wall_seconds: start.elapsed().as_secs_f64(),
            peak_bytes: memory_bytes(process_id, "VmHWM:")?,
        })
    }

    /// The cost of this run followed by `next`.
    pub fn then(self, next: Cost) -> Cost {
        Cost {
            cpu_seconds: self.cpu_seconds + next.cpu_seconds,
            wall_seconds: self.wall_seconds + next.wall_seconds,
            peak_bytes: self.peak_bytes.max(next.peak_bytes),
        }
    }

    /// The median times of several runs, with the highest peak.
    pub fn typical(runs: &[Cost]) -> Cost {
        let median = |time: fn(&Cost) -> f64| {
            let mut times: Vec<_> = runs.iter().map(time).collect();
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        };
        Cost {
            cpu_seconds: median(|run| run.cpu_seconds),
            wall_seconds: median(|run| run.wall_seconds),
            peak_bytes: runs.iter().map(|run| run.peak_bytes).max().unwrap_or(0),
        }
    }
}

/// The memory that a running process holds just now.
pub fn resident_bytes(process_id: u32) -> Result<u64> {
    memory_bytes(process_id, "VmRSS:")
}

fn memory_bytes(process_id: u32, label: &str) -> Result<u64> {
    let status = read_proc(process_id, "status")?;
    let kib = status.split_whitespace().skip_while(|word| *word != label).nth(1);
    Ok(kib.with_context(|| format!("no {label} for process {process_id}"))?.parse::<u64>()? * 1024)
}

fn read_proc(process_id: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{process_id}/{file}");
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}; this benchmark needs Linux"))
}

/// A successful run.
pub struct Run {
    pub cost: Cost,
    pub stdout: File,
    pub stderr: String,
}

/// Runs `command` to its end. Output goes to files, so no reader competes with it.
pub fn measure(command: &mut Command) -> Result<Run> {
    measure_into(command, tempfile::tempfile()?)
}

pub fn measure_into(command: &mut Command, mut stdout: File) -> Result<Run> {
    let mut stderr = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let used = command.spawn().with_context(|| format!("cannot start {command:?}"))?.wait4()?;
    let cost = Cost {
        cpu_seconds: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
        wall_seconds: start.elapsed().as_secs_f64(),
        peak_bytes: used.rusage.maxrss,
    };
    let mut complaint = String::new();
    stderr.rewind()?;
    stderr.read_to_string(&mut complaint)?;
    ensure!(used.status.success(), "{command:?} ended with {}:\n{complaint}", used.status);
    stdout.rewind()?;
    Ok(Run { cost, stdout, stderr: complaint })
}
