//! A seeded simulation. Several leaders live at once, with no lock between them. At each step on Postgres or Kafka,
//! before or after it takes effect, one may be killed, be suspended for long, or get an error.

mod kafka;
mod postgres;
mod world;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use rand::Rng;

use self::world::{Guards, Life, World};
use super::{cdc, poll};
use crate::error::Result;
use crate::{ErrorKind, Mode, OnPoison};

const SEEDS: u64 = 400;
const STORMY_STEPS: usize = 1500;
const CALM_STEPS_MAX: usize = 20_000;
const ALL: Guards = Guards { fences: true, checks_lease: true };

struct Leader {
    life: Life,
    work: Pin<Box<dyn Future<Output = Result<()>>>>,
    asleep_until: usize,
}

impl Leader {
    fn new(world: &Rc<RefCell<World>>, mode: Mode, policy: OnPoison) -> Leader {
        let life = Life::new(world);
        let (mut store, mut source, mut sink) = (life.clone(), life.clone(), life.clone());
        let work = Box::pin(async move {
            match mode {
                Mode::Poll => poll::lead(&mut store, &mut source, &mut sink, policy).await,
                Mode::Cdc => cdc::lead(&mut store, &mut source, &mut sink, policy).await,
            }
        });
        Leader { life, work, asleep_until: 0 }
    }

    /// Whether it lives on. Nothing here diverges, so to halt is a fault.
    fn step(&mut self) -> Result<bool, String> {
        match self.work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => Ok(true),
            Poll::Ready(Err(error)) if error.kind() != ErrorKind::Outage => Err(format!("a needless halt: {error}")),
            Poll::Ready(_) => Ok(false),
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.life.disconnect();
    }
}

/// Gives the points at which leaders were killed.
fn simulate(seed: u64, mode: Mode, guards: Guards) -> Result<BTreeSet<String>, String> {
    let world = Rc::new(RefCell::new(World::new(seed, mode, guards)));
    let policy = if seed.is_multiple_of(2) { OnPoison::Halt } else { OnPoison::DeadLetter };
    let (mut leaders, mut kills) = (Vec::<Leader>::new(), BTreeSet::new());
    let draw = |below: usize| world.borrow_mut().random.random_range(0..below);
    for step in 0..STORMY_STEPS {
        let is_anyone_awake = leaders.iter().any(|leader| leader.asleep_until <= step);
        if !is_anyone_awake || draw(150) == 0 {
            leaders.push(Leader::new(&world, mode, policy));
        }
        let at = draw(leaders.len());
        match draw(120) {
            0 => drop(kills.insert(leaders.remove(at).life.point())),
            1 => leaders[at].asleep_until = step + draw(300),
            // As the server does to one that is silent.
            2..6 if leaders[at].asleep_until > step => leaders[at].life.disconnect(),
            6..16 => world.borrow_mut().write(),
            16..20 => world.borrow_mut().operate(),
            _ if leaders[at].asleep_until <= step && !leaders[at].step()? => drop(leaders.remove(at)),
            _ => {}
        }
    }

    leaders.clear();
    world.borrow_mut().calm_down();
    let mut last = Leader::new(&world, mode, policy);
    for _ in 0..CALM_STEPS_MAX {
        world.borrow_mut().operate();
        if !last.step()? {
            return Err("the last leader failed, though nothing did".to_owned());
        }
        if world.borrow().is_drained() {
            return world.borrow().verdict().map(|()| kills);
        }
    }
    world.borrow().verdict().and(Err("rows are left in the table".to_owned()))
}

#[test]
fn no_crash_pause_or_lost_answer_loses_repeats_or_reorders_an_event() {
    let common = "lease create fence read begun produce checkpoint end dead-letter block unblock aside passed announce";
    for (mode, own) in [(Mode::Poll, "lock delete select claim await"), (Mode::Cdc, "open next sweep report")] {
        let mut kills = BTreeSet::new();
        for seed in 0..SEEDS {
            kills.extend(simulate(seed, mode, ALL).unwrap_or_else(|fault| panic!("{mode}, seed {seed}: {fault}")));
        }
        for step in common.split(' ').chain(own.split(' ')) {
            for side in ["before", "after"] {
                assert!(kills.contains(&format!("{side} {step}")), "{mode}: no leader was killed {side} {step}");
            }
        }
    }
}

fn finds(mode: Mode, guards: Guards, fault: &str) -> bool {
    (0..SEEDS).any(|seed| simulate(seed, mode, guards).is_err_and(|found| found.contains(fault)))
}

#[test]
fn without_kafkas_fence_events_are_repeated() {
    for mode in [Mode::Poll, Mode::Cdc] {
        assert!(finds(mode, Guards { fences: false, ..ALL }, "twice"), "{mode}");
    }
}

#[test]
fn without_the_lease_a_stale_leader_causes_a_halt() {
    assert!(finds(Mode::Poll, Guards { checks_lease: false, ..ALL }, "needless halt"));
}
