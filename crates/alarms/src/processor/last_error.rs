//! What ended the last term, until another is at work.

use std::time::Duration;

use tokio::time::Instant;

use crate::Error;

/// An outage that goes on is logged again this often.
const REMINDER: Duration = Duration::from_secs(60);

/// With the time when it was last logged.
#[derive(Default)]
pub struct LastError(Option<(Error, Instant)>);

impl LastError {
    /// Tells whether to log it.
    pub fn note(&mut self, error: &Error, now: Instant) -> bool {
        let is_due = self.0.as_ref().is_none_or(|(last, logged)| last != error || now - *logged > REMINDER);
        if is_due {
            self.0 = Some((error.clone(), now));
        }
        is_due
    }

    /// Tells whether there was one.
    pub fn clear(&mut self) -> bool {
        self.0.take().is_some()
    }

    pub fn is_fence(&self) -> bool {
        matches!(self.0, Some((Error::Fenced, _)))
    }

    /// What operators should know. A takeover is no trouble.
    pub fn trouble(&self) -> Option<String> {
        self.0.as_ref().filter(|_| !self.is_fence()).map(|(error, _)| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_logged_once_a_minute_and_at_once_when_it_returns() {
        let (mut last, start, outage) = (LastError::default(), Instant::now(), Error::Outage("down".to_owned()));
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(
            [0, 1, 60, 61, 62].map(|seconds| last.note(&outage, at(seconds))),
            [true, false, false, true, false]
        );
        assert_eq!((last.trouble().as_deref(), last.is_fence()), (Some("down"), false));
        assert!(last.clear() && last.trouble().is_none());
        assert!(last.note(&outage, at(63)));

        assert!(last.note(&Error::Fenced, at(64)));
        assert_eq!((last.trouble(), last.is_fence()), (None, true));
    }
}
