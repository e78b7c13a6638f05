//! The state that handlers share, and their way to the store.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hopline_journey::Error;
use hopline_journey::live::View;
use hopline_monitor::Monitor;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::Failure;

const QUESTIONS_MAX: usize = 8;
const REPORTS_MAX: usize = 2;
const SCRAPES_MAX: usize = 2;
/// How long a request waits for its turn.
const TURN_WAIT_MAX: Duration = Duration::from_secs(30);

/// Gives HTML that pages show, unescaped, above their content.
pub type Panel = Arc<dyn Fn() -> String + Send + Sync>;

/// What the caller adds to the site.
#[derive(Default)]
pub struct Extras {
    /// They are guarded like the rest: any method but GET and HEAD needs an operator.
    pub routes: Router,
    pub panel: Option<Panel>,
}

#[derive(Clone)]
pub(crate) struct App {
    pub monitor: Monitor,
    pub panel: Option<Panel>,
    questions: Arc<Semaphore>,
    reports: Arc<Semaphore>,
    scrapes: Arc<Semaphore>,
}

impl App {
    pub fn new(monitor: Monitor, panel: Option<Panel>) -> App {
        let turns = |count| Arc::new(Semaphore::new(count));
        App {
            monitor,
            panel,
            questions: turns(QUESTIONS_MAX),
            reports: turns(REPORTS_MAX),
            scrapes: turns(SCRAPES_MAX),
        }
    }

    /// Puts a cheap question to the latest view, on a thread that may block.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&View) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        self.ask_in_turn(&self.questions, question).await
    }

    /// As [`App::ask`], for a report. Reports take turns apart, so that they never hold up the rest.
    pub async fn ask_slowly<T: Send + 'static>(
        &self,
        question: impl FnOnce(&View) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        self.ask_in_turn(&self.reports, question).await
    }

    /// As [`App::ask`], for the metrics. Alerts hang on them, so they never wait behind pages.
    pub async fn ask_for_metrics<T: Send + 'static>(
        &self,
        question: impl FnOnce(&View) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        self.ask_in_turn(&self.scrapes, question).await
    }

    async fn ask_in_turn<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        question: impl FnOnce(&View) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let Ok(Ok(turn)) = timeout(TURN_WAIT_MAX, turns.clone().acquire_owned()).await else {
            return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the server is busy; try again in a moment"));
        };
        let view = self.monitor.view();
        // The thread keeps the turn: it works on even when its client has gone.
        let answer = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            question(&view)
        });
        Ok(answer.await.map_err(Failure::internal)??)
    }
}
