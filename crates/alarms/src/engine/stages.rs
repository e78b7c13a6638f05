//! What one event does to one alarm: first its delays, then masking, latching and precedence.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Engine, Event, Held, Name, Point, Touched};
use crate::jaws::Who;
use crate::jaws::model::{
    Action, Kind, LatchedOverride, MaskedOverride, OffDelayedOverride, OnDelayedOverride, Override,
};

pub struct Stage<'a> {
    name: &'a Name,
    point: &'a mut Point,
    action: Option<&'a Action>,
    timers: &'a mut BTreeSet<(i64, Name, Kind)>,
    is_under_active_parent: bool,
    now_ms: i64,
}

impl Engine {
    pub(super) fn stage<'a>(&'a mut self, name: &'a Name, now_ms: i64) -> Stage<'a> {
        let parent = self.points.get(name).and_then(Point::parent);
        let is_under_active_parent =
            parent.is_some_and(|parent| self.is_masking(parent)) && self.cycle(name).is_empty();
        let point = self.points.entry(name.clone()).or_default();
        let action = point.alarm.as_ref().and_then(|alarm| self.actions.get(&*alarm.action)).map(|action| &**action);
        Stage { name, point, action, timers: &mut self.timers, is_under_active_parent, now_ms }
    }
}

impl Stage<'_> {
    pub fn take(mut self, event: &Event, who: Option<&Arc<Who>>) -> Touched {
        let mut rises = false;
        match event {
            Event::Activate(activation) => {
                let was_active = self.point.is_active();
                self.point.activation = activation.clone();
                match (was_active, self.point.is_active()) {
                    (false, true) => rises = self.rising_edge(),
                    (true, false) => self.falling_edge(),
                    _ => {}
                }
            }
            Event::Override(_, Some(value)) => self.set(value.clone(), who),
            // A delay that is deleted has run out.
            Event::Override(kind, None) | Event::Expire(kind) => match (self.remove(*kind), kind) {
                (true, Kind::OnDelayed) => rises = self.point.is_active() && !self.point.is_raised,
                (true, Kind::OffDelayed) if !self.point.is_active() => self.clear(),
                _ => {}
            },
            Event::Settled(time_ms) => self.point.settled_ms = *time_ms,
            Event::Register(_) | Event::Classify(_) => {}
        }
        self.settle(rises)
    }

    /// Whether it is raised now. Within an off-delay it is the same occurrence, and a latch is never hidden by a delay.
    fn rising_edge(&mut self) -> bool {
        if self.remove(Kind::OffDelayed) && self.point.is_raised {
            return false;
        }
        let delay = self.deadline(|action| action.ondelayseconds).filter(|_| !self.point.has(Kind::Latched));
        delay.inspect(|&expiration| self.set(Override::OnDelayed(OnDelayedOverride { expiration }), None)).is_none()
    }

    fn falling_edge(&mut self) {
        if self.remove(Kind::OnDelayed) && !self.point.is_raised {
            return;
        }
        match self.deadline(|action| action.offdelayseconds) {
            Some(expiration) => self.set(Override::OffDelayed(OffDelayedOverride { expiration }), None),
            None => self.clear(),
        }
    }

    fn clear(&mut self) {
        self.point.is_raised = false;
        if matches!(self.point.get(Kind::Shelved), Some(Held { value: Override::Shelved(shelved), .. }) if shelved.oneshot)
        {
            self.remove(Kind::Shelved);
        }
    }

    pub fn settle(mut self, rises: bool) -> Touched {
        self.point.is_raised |= rises;
        match self.is_under_active_parent && (self.point.is_active() || self.point.is_raised) {
            true if self.point.has(Kind::Masked) => {}
            true => self.set(Override::Masked(MaskedOverride {}), None),
            false => drop(self.remove(Kind::Masked)),
        }

        let is_suppressed = self.point.is_filtered(self.action)
            || [Kind::Disabled, Kind::Masked, Kind::Shelved].iter().any(|kind| self.point.has(*kind));
        let was_suppressed = std::mem::replace(&mut self.point.is_suppressed, is_suppressed);
        let is_news = rises || was_suppressed && self.point.is_raised && self.point.is_active();
        if is_news
            && !is_suppressed
            && self.rules().is_some_and(|action| action.latchable)
            && !self.point.has(Kind::Latched)
        {
            self.set(Override::Latched(LatchedOverride {}), None);
        }

        let state = self.point.precedence(self.action);
        let has_new_state = std::mem::replace(&mut self.point.state, state) != state;
        if has_new_state {
            self.point.since_ms = self.now_ms;
        }
        Touched { name: self.name.clone(), has_new_state }
    }

    /// The class, unless another processor has already applied it to this event.
    fn rules(&self) -> Option<&Action> {
        self.action.filter(|_| self.now_ms > self.point.settled_ms)
    }

    fn deadline(&self, seconds: impl Fn(&Action) -> Option<i64>) -> Option<i64> {
        let seconds = seconds(self.rules()?).filter(|seconds| *seconds > 0)?;
        Some(self.now_ms.saturating_add(seconds.saturating_mul(1000)))
    }

    /// Its timer replaces that of the one before.
    fn set(&mut self, value: Override, who: Option<&Arc<Who>>) {
        self.remove(value.kind());
        self.timers.extend(value.expiration_ms().map(|deadline| (deadline, self.name.clone(), value.kind())));
        self.point.held.reserve_exact(1);
        self.point.held.push(Held { value, who: who.cloned(), since_ms: self.now_ms });
    }

    /// Whether there was one.
    fn remove(&mut self, kind: Kind) -> bool {
        let Some(at) = self.point.held.iter().position(|held| held.value.kind() == kind) else { return false };
        if let Some(deadline) = self.point.held.remove(at).value.expiration_ms() {
            self.timers.remove(&(deadline, self.name.clone(), kind));
        }
        true
    }
}
