//! The threads that run visitors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use hopline_wire::Scratch;
use tokio::task::JoinHandle;

use super::feed::{Feed, Job, Shared, lock};
use super::visit::visit;
use super::{Scan, ScanOptions, Visitor};
use crate::{OpenTransaction, Plan};

pub struct Workers<V> {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<V>>,
}

impl<V: Visitor + 'static> Workers<V> {
    pub fn start(plan: &Plan, options: ScanOptions, visitors: Vec<V>) -> (Feed, Self) {
        let shared = Arc::new(Shared {
            spans: plan.spans.clone(),
            progress: options.progress.clone(),
            stopped: AtomicBool::new(false),
            problems: Mutex::default(),
            unread: Mutex::default(),
        });
        let (sender, jobs) = mpsc::channel();
        let jobs = Arc::new(Mutex::new(jobs));
        let threads = visitors.into_iter().map(|visitor| {
            let (shared, jobs) = (shared.clone(), jobs.clone());
            tokio::task::spawn_blocking(move || work(visitor, &shared, &jobs))
        });
        let threads = threads.collect();
        let feed = Feed::new(shared.clone(), sender, &options);
        (feed, Self { shared, threads })
    }

    /// Waits until all that the dropped feed queued is visited. A visitor's panic goes on from here.
    pub async fn finish(self, open: Vec<OpenTransaction>) -> Scan<V> {
        let mut visitors = Vec::new();
        for thread in self.threads {
            visitors.push(joined(thread).await);
        }
        let problems = std::mem::take(&mut *lock(&self.shared.problems)).finish();
        Scan { visitors, open, unread: std::mem::take(&mut *lock(&self.shared.unread)), problems }
    }
}

/// The result of blocking work, which is never cancelled.
pub async fn joined<T>(thread: JoinHandle<T>) -> T {
    let ended = thread.await;
    ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

fn work<V: Visitor>(mut visitor: V, shared: &Shared, jobs: &Mutex<mpsc::Receiver<Job>>) -> V {
    let _stop_on_panic = StopOnPanic(&shared.stopped);
    let mut scratch = Scratch::default();
    let next_job = || lock(jobs).recv().ok();
    while let Some(job) = next_job() {
        // After a stop the queue is still emptied, since the feed may be waiting for its memory.
        if shared.stopped.load(Ordering::Relaxed) {
            continue;
        }
        let report = |message: &str| shared.report(job.span, message);
        if visit(&job, &mut visitor, &mut scratch, report).is_break() {
            shared.stopped.store(true, Ordering::Relaxed);
        }
        let offsets = job.piece.offsets.end.abs_diff(job.piece.offsets.start);
        shared.progress.offsets.fetch_add(offsets, Ordering::Relaxed);
    }
    visitor
}

struct StopOnPanic<'a>(&'a AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.store(true, Ordering::Relaxed);
        }
    }
}
