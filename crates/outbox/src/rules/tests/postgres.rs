//! The simulated Postgres.

use std::collections::HashSet;

use rand::Rng;

use super::world::{Life, Own, Row, Verdict, World};
use crate::error::{Error, Result};
use crate::rules::cdc::{Input, Stream};
use crate::rules::history::History;
use crate::rules::poll::{Table, Tokens};
use crate::rules::{Change, Checkpoint, Lsn, Place, Room, Store, Token};

impl Life {
    async fn sql<T>(&self, name: &str, mut effect: impl FnMut(&mut World, &mut Own) -> Option<Result<T>>) -> Result<T> {
        let effect = |world: &mut World, own: &mut Own| match own.is_disconnected {
            true => Some(Err(Error::outage("disconnected"))),
            false => effect(world, own),
        };
        self.request(name, effect).await
    }

    async fn plain<T>(&self, name: &str, mut effect: impl FnMut(&mut World, &mut Own) -> T) -> Result<T> {
        self.sql(name, |world, own| Some(Ok(effect(world, own)))).await
    }

    /// Waits for the outbox's own row, and looks at its lease.
    async fn leased<T>(&self, name: &str, mut effect: impl FnMut(&mut World) -> T) -> Result<T> {
        self.sql(name, |world, _| {
            let is_ours = world.lease == self.id || !world.guards.checks_lease;
            world.locker.is_none().then(|| if is_ours { Ok(effect(world)) } else { Err(Error::deposed()) })
        })
        .await
    }
}

fn take_down(world: &mut World) {
    world.poison.retain(|_, verdict| *verdict != Verdict::Blocking);
}

impl Store<Row> for Life {
    async fn take_lease(&mut self) -> Result<Option<Checkpoint>> {
        self.sql("lease", |world, _| {
            world.locker.is_none().then(|| {
                world.lease = self.id;
                Ok(world.first.clone())
            })
        })
        .await
    }

    async fn mark_begun(&mut self) -> Result<()> {
        self.leased("begun", |world| world.first = None).await
    }

    async fn dead_letter(&mut self, rows: &[(&Row, &str)]) -> Result<()> {
        let verdicts = rows.iter().map(|(row, _)| (row.id, Verdict::Aside { is_passed: false }));
        self.leased("dead-letter", |world| world.poison.extend(verdicts.clone())).await
    }

    async fn block(&mut self, row: &Row, _: &str) -> Result<bool> {
        self.leased("block", |world| {
            take_down(world);
            world.poison.entry(row.id).or_insert(Verdict::Blocking);
            true
        })
        .await
    }

    async fn unblock(&mut self) -> Result<()> {
        self.leased("unblock", take_down).await
    }

    async fn set_aside(&mut self) -> Result<HashSet<Place>> {
        self.plain("aside", |world, _| {
            let aside = world.poison.iter().filter(|(_, verdict)| **verdict == Verdict::Aside { is_passed: false });
            aside.map(|(id, _)| Place::from(*id)).collect()
        })
        .await
    }

    async fn mark_passed(&mut self, places: &[Place]) -> Result<()> {
        let verdicts = places.iter().map(|place| (*place as u64, Verdict::Aside { is_passed: true }));
        self.leased("passed", |world| world.poison.extend(verdicts.clone())).await
    }

    async fn halt(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn announce(&mut self) -> Result<()> {
        self.leased("announce", |_| ()).await
    }
}

impl Table<Row> for Life {
    async fn lock(&mut self) -> Result<Tokens> {
        self.leased("lock", |world| {
            world.locker = Some(self.id);
            world.tokens.clone()
        })
        .await
    }

    async fn delete_pending(&mut self) -> Result<()> {
        self.plain("delete", |world, own| own.deleting = world.pending_ids.clone()).await
    }

    async fn select(&mut self, room: Room) -> Result<Vec<Row>> {
        self.plain("select", |world, own| {
            world.table.values().filter(|row| !own.deleting.contains(&row.id)).take(room.rows).copied().collect()
        })
        .await
    }

    async fn select_behind(&mut self, pending: &[Row], room: Room) -> Result<Vec<Row>> {
        if self.id.is_multiple_of(2) {
            return Ok(Vec::new());
        }
        self.plain("behind", |world, _| {
            world.table.values().filter(|row| !pending.contains(row)).take(room.rows).copied().collect()
        })
        .await
    }

    async fn claim(&mut self, done: &Token, rows: &[Row]) -> Result<Option<Token>> {
        self.plain("claim", |world, own| {
            world.delete(&std::mem::take(&mut own.deleting));
            let pending = (!rows.is_empty()).then(|| Token(world.random.random::<u64>().to_string()));
            world.tokens = Tokens { done: done.clone(), pending: pending.clone() };
            (world.pending_ids, world.locker) = (rows.iter().map(|row| row.id).collect(), None);
            pending
        })
        .await
    }

    async fn await_rows(&mut self) -> Result<()> {
        self.plain("await", |_, _| ()).await
    }

    fn is_stopping(&self) -> bool {
        false
    }
}

impl Stream<Row> for Life {
    async fn history(&mut self) -> Result<History> {
        self.plain("history", |world, _| History {
            system: "s".to_owned(),
            timeline: 1,
            end: world.log_end,
            forks: vec![],
        })
        .await
    }

    async fn open(&mut self) -> Result<Lsn> {
        let confirmed = self.sql("open", |world, own| {
            own.streamed_to = world.slot;
            let is_free = *world.slot_reader.get_or_insert(self.id) == self.id;
            Some(if is_free { Ok(world.slot) } else { Err(Error::outage("the slot is in use")) })
        });
        let confirmed = confirmed.await?;
        self.leased("confirm", |_| confirmed).await
    }

    async fn next(&mut self, has_rows: bool) -> Result<Input<Row>> {
        self.plain("next", |world, own| {
            match world.random.random_range(0..8) {
                0 | 1 => return Input::Tick,
                2 if has_rows => return Input::Lull,
                _ => {}
            }
            if own.inbox.is_empty() {
                let next = world.log.iter().find(|(commit, _)| *commit >= own.streamed_to);
                let Some((commit, rows)) = next.filter(|_| world.random.random_ratio(3, 4)) else {
                    own.streamed_to = next.map_or(world.log_end, |(commit, _)| *commit);
                    return Input::Change(Change::Keepalive(own.streamed_to));
                };
                own.streamed_to = Lsn(commit.0 + 2);
                own.inbox.push_back(Change::Begin { commit: *commit, time_ms: rows[0].id as i64 });
                own.inbox.extend(rows.iter().copied().map(Change::Event));
                own.inbox.push_back(Change::Commit { end: own.streamed_to });
            }
            Input::Change(own.inbox.pop_front().unwrap())
        })
        .await
    }

    async fn check_publication(&mut self) -> Result<()> {
        Ok(())
    }

    fn note_sent(&mut self, row: &Row) -> usize {
        self.own.borrow_mut().sent.push(row.id);
        self.own.borrow().sent.len()
    }

    async fn sweep(&mut self) -> Result<()> {
        self.plain("sweep", |world, own| world.delete(&std::mem::take(&mut own.sent))).await
    }

    async fn report(&mut self, lsn: Lsn) -> Result<()> {
        self.plain("report", |world, _| world.slot = world.slot.max(lsn)).await
    }
}
