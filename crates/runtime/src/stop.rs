//! The request to stop.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Tells each of its clones when the process is asked to stop.
#[derive(Clone)]
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    /// From now on, SIGINT and SIGTERM no longer end the process. Needs a tokio runtime.
    pub fn on_signals() -> io::Result<Stop> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            sender.send_replace(true);
        });
        Ok(Stop(receiver))
    }

    /// Ends at once if the signal has already come.
    pub async fn asked(mut self) {
        // An error means that the runtime is shutting down, which is a stop too.
        let _ = self.0.wait_for(|asked| *asked).await;
    }
}
