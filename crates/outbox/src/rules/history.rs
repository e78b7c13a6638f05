//! Whether a checkpoint belongs to the log that the server has now. Postgres would not say: it streams from any
//! position without an error, and skips what lies before it.

use super::{Lsn, Origin, Position};

#[derive(Clone, Debug)]
pub struct History {
    pub system: String,
    pub timeline: u32,
    pub end: Lsn,
    /// Each earlier timeline, and where this one's line of descent left it.
    pub forks: Vec<(u32, Lsn)>,
}

impl History {
    /// The error follows the checkpoint's name.
    pub fn check(&self, origin: &Origin, position: &Position) -> Result<(), String> {
        let (farthest, History { system, timeline, end, forks }) = (position.farthest(), self);
        if origin.system != *system {
            return Err(format!("is from the Postgres system {}, and this is {system}", origin.system));
        }
        if origin.timeline != *timeline {
            match forks.iter().find(|(earlier, _)| *earlier == origin.timeline) {
                None => {
                    return Err(format!(
                        "is from timeline {}, from which {timeline} does not descend",
                        origin.timeline
                    ));
                }
                Some((_, fork)) if farthest > *fork => {
                    return Err(format!(
                        "is at {farthest}, but this server was promoted at {fork}, so Kafka may hold events that the \
                         database has lost"
                    ));
                }
                Some(_) => {}
            }
        }
        if farthest > *end {
            return Err(format!("is at {farthest}, but the server's log ends at {end}, as after a restore"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_must_lie_in_the_servers_own_past() {
        let history = History { system: "a".into(), timeline: 3, end: Lsn(90), forks: vec![(1, Lsn(50))] };
        for (system, timeline, resume, part, expected) in [
            ("a", 3, 90, None, ""),
            ("a", 1, 50, None, ""),
            ("a", 3, 91, None, "log ends at 0/5A"),
            ("a", 1, 51, None, "promoted at 0/32"),
            ("a", 1, 40, Some((Lsn(60), 1)), "promoted at 0/32"),
            ("a", 2, 10, None, "does not descend"),
            ("b", 3, 10, None, "system b"),
        ] {
            let origin = Origin { system: system.into(), timeline, slot: "s".into() };
            let verdict =
                history.check(&origin, &Position { resume: Lsn(resume), part, newest_ms: 0 }).err().unwrap_or_default();
            assert!(verdict.contains(expected) && verdict.is_empty() == expected.is_empty(), "{expected}: {verdict}");
        }
    }
}
