//! One alarm's entries in the log, in words.

use hopline_cluster::{Cursor, Tailed};
use hopline_runtime::text;

use super::{Console, unknown};
use crate::Error;
use crate::engine::Event;
use crate::jaws::model::{Kind, State};
use crate::jaws::{Key, Topic, Who};
use crate::processor::log::{self, Deed, Entry};
use crate::site::require;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Happening {
    pub time_ms: i64,
    pub what: &'static str,
    pub detail: Option<String>,
    /// `None` for a timer, or the effect of another alarm.
    pub who: Option<Who>,
    pub new_state: Option<State>,
}

impl Console {
    /// Reads all that the log still has. `tell` returns false to end that.
    pub async fn history(
        &mut self,
        name: &str,
        follows: bool,
        mut tell: impl FnMut(Happening) -> bool,
    ) -> Result<(), Error> {
        let topic = self.site.names.log();
        require(&self.site.brokers, &topic).await?;
        let (mut cursor, mut is_known, mut is_wanted) = ([Cursor::new(&topic, 0, 0)], false, true);
        while is_wanted {
            let take = |_, tailed: Tailed<'_>| match tailed {
                Tailed::Record(record) if record.key != Some(name.as_bytes()) => {}
                Tailed::Record(record) if let Ok(entry) = log::decode(record.value.unwrap_or_default()) => {
                    if let Some(happening) = Happening::of(entry) {
                        (is_known, is_wanted) = (true, is_wanted && tell(happening));
                    }
                }
                _ => self.skipped += 1,
            };
            self.site.brokers.tail(&mut cursor, take).await?;
            if !cursor[0].is_at_end {
                continue;
            }
            if !std::mem::replace(&mut is_known, true) {
                let alarms = self.table(Topic::Alarms).await?;
                if !alarms.contains_key(&Key::named(name)) {
                    return Err(unknown(name, alarms.keys().map(|key| &*key.name)));
                }
            }
            is_wanted &= follows;
            if is_wanted {
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            }
        }
        Ok(())
    }
}

impl Happening {
    fn of(Entry { time_ms, deed, source, new_state, .. }: Entry) -> Option<Happening> {
        let (what, detail) = match deed {
            Deed::Skipped(why) => ("skipped", Some(why)),
            Deed::Followed(other) => ("followed", Some(other.to_string())),
            Deed::Event(Event::Classify(_) | Event::Settled(_)) => return None,
            Deed::Event(Event::Register(Some(alarm))) => ("registered", Some(format!("class {}", alarm.action))),
            Deed::Event(Event::Register(None)) => ("deleted", None),
            Deed::Event(Event::Activate(Some(activation))) if activation.is_active() => ("raised", activation.note()),
            Deed::Event(Event::Activate(_)) => ("cleared", None),
            Deed::Event(Event::Expire(kind)) => ("expired", Some(kind.symbol().to_owned())),
            Deed::Event(Event::Override(kind, value)) => {
                let [set, removed] = match kind {
                    Kind::Disabled => ["disabled", "enabled"],
                    Kind::Filtered => ["filtered", "unfiltered"],
                    Kind::Masked => ["masked", "unmasked"],
                    Kind::OnDelayed | Kind::OffDelayed => ["delayed", "undelayed"],
                    Kind::Shelved => ["shelved", "unshelved"],
                    Kind::Latched => ["latched", "acknowledged"],
                };
                value.map_or((removed, None), |value| {
                    let until = value.expiration_ms().map(|ms| format!("until {}", text::time(ms)));
                    let parts = Vec::from_iter(until.into_iter().chain(value.comment().map(str::to_owned)));
                    (set, (!parts.is_empty()).then(|| parts.join(": ")))
                })
            }
        };
        let time_ms = source.as_ref().map_or(time_ms, |source| source.time_ms);
        Some(Happening { time_ms, what, detail, who: source.map(|source| (*source.who).clone()), new_state })
    }
}
