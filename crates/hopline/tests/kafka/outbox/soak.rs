//! What takes too long for every change: `cargo xtask soak outbox`.

use std::time::Instant;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use testbed::Spare;

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Relay,
    Broker,
    Postgres,
}

#[test]
fn a_few_seeded_kills_cost_nothing() {
    kill(&[(Victim::Relay, 6), (Victim::Broker, 1), (Victim::Postgres, 1)]);
}

#[test]
#[ignore = "cargo xtask soak outbox"]
fn two_hundred_kills_cost_nothing() {
    kill(&[(Victim::Relay, 140), (Victim::Broker, 20), (Victim::Postgres, 40)]);
}

/// An outbox of each mode, each with two relays. A relay's kill takes the leader of both.
fn kill(victims: &[(Victim, usize)]) {
    let mut random = StdRng::seed_from_u64(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let mut victims = Vec::from_iter(victims.iter().flat_map(|(victim, count)| vec![*victim; *count]));
    victims.shuffle(&mut random);
    let (mut spare, mut postgres, start) = (Spare::take(), Postgres::start(&[]), Instant::now());
    let rigs = ["poll", "cdc"].map(|mode| Rig::on(&postgres, spare.kafka()).set_up(mode));
    let ledgers = rigs.each_ref().map(Ledger::start);
    let mut relays = rigs.each_ref().map(|rig| vec![rig.lead(&[]), rig.spawn(&[])]);
    for victim in &victims {
        // Half of the kills fall into the recovery from the last.
        if random.random() || *victim == Victim::Broker {
            rigs.iter().for_each(Ledger::await_progress);
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..600)));
        match victim {
            Victim::Relay => {
                for (rig, relays) in rigs.iter().zip(&mut relays) {
                    let leader = rig.state("leader");
                    let at = relays.iter().position(|relay| leader.ends_with(&format!(" {}", relay.id())));
                    relays.remove(at.unwrap_or(0)).kill();
                    relays.push(rig.spawn(&[]));
                }
            }
            Victim::Broker => {
                spare.kill(random.random_range(2..=3));
                spare.restart();
            }
            Victim::Postgres => {
                postgres.end(Signal::QUIT);
                postgres.restart();
            }
        }
    }
    let events = Vec::from_iter(ledgers.into_iter().zip(&rigs).map(|(ledger, rig)| ledger.verify(rig)));
    println!(
        "{} kills in {:.0?}: {events:?} events by polling and CDC, each once and in order",
        victims.len(),
        start.elapsed()
    );
    relays.into_iter().flatten().for_each(Daemon::kill);
}

#[test]
#[ignore = "cargo xtask soak outbox"]
fn a_leader_is_suspended_at_every_step() {
    for mode in ["poll", "cdc"] {
        crashes::steps(mode).chunks(3).for_each(|steps| crashes::suspend(mode, steps));
    }
}

#[test]
#[ignore = "cargo xtask soak outbox"]
fn an_idle_slot_passes_a_gigabyte() {
    outages::pass_others(1000);
}

#[test]
#[ignore = "cargo xtask soak outbox"]
fn polling_goes_on_behind_a_million_dead_rows() {
    let rig = Rig::new("poll");
    let mut old = rig.db.connect().unwrap();
    old.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").unwrap();
    rig.db.run(
        "INSERT INTO hopline_outbox (topic) SELECT '' FROM generate_series(1, 1000000); DELETE FROM hopline_outbox",
    );
    let (ledger, _relay) = (Ledger::start(&rig), rig.lead(&[]));
    Ledger::await_progress(&rig);
    ledger.verify(&rig);
}
