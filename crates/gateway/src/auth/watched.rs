//! A value that follows the files or the URL that it came from.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::{info, warn};

pub const FILE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Watched<T>(Arc<Mutex<Arc<T>>>);

impl<T: Send + Sync + 'static> Watched<T> {
    /// Reads at once, and then on a thread of its own. Contents are compared, since a mounted secret that is swapped
    /// may keep its time. While they are faulty, as between the writes of a key and its certificate, the last value holds.
    pub fn start<S: PartialEq + Send + 'static>(
        name: String,
        interval: Duration,
        read: impl Fn() -> Result<S> + Send + 'static,
        parse: impl Fn(&S) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let first = read().and_then(|source| Ok((parse(&source)?, source)));
        let (value, source) = first.with_context(|| format!("cannot use {name}"))?;
        let current = Arc::new(Mutex::new(Arc::new(value)));
        let (weak, mut last) = (Arc::downgrade(&current), Ok(source));
        std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(interval);
                let Some(current) = weak.upgrade() else { return };
                let source = read().map_err(|error| format!("{error:#}"));
                if source == last {
                    continue;
                }
                last = source;
                match last.as_ref().map_err(|cause| anyhow::anyhow!("{cause}")).and_then(&parse) {
                    Ok(value) => {
                        *current.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(value);
                        info!("reloaded {name}");
                    }
                    Err(error) => warn!("cannot reload {name}, so nothing changes: {error:#}"),
                }
            }
        })?;
        Ok(Self(current))
    }

    pub fn get(&self) -> Arc<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
