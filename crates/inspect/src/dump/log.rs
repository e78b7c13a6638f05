//! A `.log` or `.checkpoint` file: its batches are printed in runs by several threads, and written in order by this one.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{self, Scope};

use super::lines::{Block, Printer};
use super::reports::Kind;
use super::segment::{Frame, Segment};
use super::source::{Name, Source};
use super::text::put;
use super::{Decoder, Dump, Options, Release, Stop};

/// Each holds a batch in memory, and all share one writer.
const THREADS_MAX: usize = 4;
/// A run of batches ends once it has so many bytes.
const RUN_BYTES: u64 = 512 << 10;
/// How far each thread may be ahead of the output: in stored bytes, and in blocks of text for each run.
const AHEAD_BYTES: u64 = 3 * RUN_BYTES;
const AHEAD_BLOCKS: usize = 16;

type Job = (Vec<Frame>, SyncSender<Block>);

impl Dump<'_> {
    pub(super) fn log(&mut self, name: &Name) -> Result<(), Stop> {
        let options = self.options;
        if let Some(Decoder::Refused(reason)) = &options.decoder {
            return Err(Stop::Input(reason.clone()));
        }
        put_title(&mut self.out.text, name)?;
        let segment = Segment::open(name)?;
        let mut runs = Runs { end: segment.slice_end(0, options.max_bytes)?, segment, position: 0, fault: None };
        thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, NonZero::get);
            let threads = cores.min(THREADS_MAX).min(runs.end.div_ceil(RUN_BYTES) as usize);
            let printers = Vec::from_iter((0..threads).map(|_| start_printer(scope, options, runs.segment.another())));
            self.write_in_order(&mut runs, &printers, &name.absolute())
        })?;
        runs.fault.map_or(Ok(()), Err)?;
        if runs.position < runs.end && options.max_bytes == i32::MAX {
            put!(self.out.text, "Found ", runs.end - runs.position, " invalid bytes at the end of ", name.base(), "\n");
        }
        Ok(())
    }

    fn write_in_order(&mut self, runs: &mut Runs, printers: &[Sender<Job>], path: &str) -> Result<(), Stop> {
        // Where each unwritten run starts, and its lines.
        let mut ahead = VecDeque::<(u64, Receiver<Block>)>::new();
        let (mut turns, mut previous) = (printers.iter().cycle(), -1_i64);
        loop {
            while ahead.front().is_none_or(|(start, _)| runs.position - start < AHEAD_BYTES * printers.len() as u64)
                && let Some((frames, printer)) = runs.next().zip(turns.next())
            {
                let (out, blocks) = mpsc::sync_channel(AHEAD_BLOCKS);
                ahead.push_back((frames[0].position, blocks));
                printer.send((frames, out)).expect("a printer runs until its queue is dropped");
            }
            let Some((_, blocks)) = ahead.pop_front() else { return Ok(()) };
            for block in blocks {
                for (first, last) in block.offsets {
                    if first != previous.wrapping_add(1) && (previous != -1 || self.options.release >= Release(4, 3)) {
                        self.reports.add(Kind::Gap, path, previous, first);
                    }
                    previous = last;
                }
                self.out.write(&block.text)?;
                block.fault.map_or(Ok(()), Err)?;
            }
        }
    }
}

fn start_printer<'a>(scope: &'a Scope<'a, '_>, options: &'a Options, segment: Segment) -> Sender<Job> {
    let (queue, jobs) = mpsc::channel::<Job>();
    scope.spawn(move || {
        let mut printer = Printer::new(options, segment);
        jobs.into_iter().for_each(|(frames, out)| printer.print(&frames, &out));
    });
    queue
}

/// Finds where the batches are, and reads little else. No run is empty.
struct Runs {
    segment: Segment,
    position: u64,
    end: u64,
    /// What lies at `position`. It is told after the batches before it.
    fault: Option<Stop>,
}

impl Iterator for Runs {
    type Item = Vec<Frame>;

    fn next(&mut self) -> Option<Vec<Frame>> {
        let (mut frames, start) = (Vec::new(), self.position);
        while self.fault.is_none() && self.position - start < RUN_BYTES {
            match self.segment.frame(self.position, self.end) {
                Ok(Some(frame)) => {
                    let is_small = frame.size < Source::LOOK_UP as u64 / 2;
                    self.segment.source.read_ahead = if is_small { Source::LOOK_UP } else { 0 };
                    self.position = frame.end();
                    frames.push(frame);
                }
                Ok(None) => break,
                Err(fault) => self.fault = Some(fault),
            }
        }
        (!frames.is_empty()).then_some(frames)
    }
}

fn put_title(text: &mut Vec<u8>, name: &Name) -> Result<(), Stop> {
    let base = name.base();
    if base.ends_with(".log") {
        let offset = name.base_offset()?;
        put!(text, "Log starting offset: ", offset, "\n");
    } else if base == "bootstrap.checkpoint" {
        put!(text, "KRaft bootstrap snapshot\n");
    } else {
        let id = || Some((base.get(..20)?.parse::<i64>().ok()?, base.get(21..31)?.parse::<i32>().ok()?));
        let (offset, epoch) = id().ok_or_else(|| name.misnamed("its end offset in 20 digits, and its epoch in 10"))?;
        put!(text, "Snapshot end offset: ", offset, ", epoch: ", epoch, "\n");
    }
    Ok(())
}
