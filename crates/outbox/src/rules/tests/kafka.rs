//! The simulated Kafka.

use super::world::{Life, Own, Row, Taint, World};
use crate::error::{Error, Result};
use crate::rules::{Checkpoint, Flaw, Outcome, Room, Sink};

fn check_epoch(world: &World, own: &Own) -> Result<()> {
    if own.epoch == world.epoch || !world.guards.fences { Ok(()) } else { Err(Error::outage("fenced")) }
}

impl Sink<Row> for Life {
    fn name(&self) -> &str {
        "checkpoints"
    }

    async fn create_checkpoint_topic(&mut self) -> Result<()> {
        self.request("create", |_, _| Some(Ok(()))).await
    }

    async fn fence(&mut self) -> Result<()> {
        self.request("fence", |world, own| {
            world.epoch += 1;
            own.epoch = world.epoch;
            Some(Ok(()))
        })
        .await
    }

    async fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        self.request("read", |world, _| Some(Ok(world.checkpoint.clone()))).await
    }

    fn room(&self) -> Room {
        Room { rows: 1 + self.id as usize % 5, bytes: 4 }
    }

    async fn check(&mut self, rows: &[&Row]) -> Result<Vec<Flaw>> {
        let is_mended = self.world.borrow().is_topic_mended;
        let flawed = rows.iter().enumerate().filter(|(_, row)| row.taint == Taint::Seen && !is_mended);
        Ok(flawed.map(|(index, row)| Flaw { index, cause: "seen".to_owned(), is_final: row.id % 3 > 0 }).collect())
    }

    async fn commit(&mut self, rows: &[&Row], checkpoint: &Checkpoint) -> Result<Outcome> {
        self.request("produce", |world, own| Some(check_epoch(world, own))).await?;
        if rows.iter().any(|row| row.taint == Taint::Refused) {
            return Ok(Outcome::Aborted(Some((0..=rows.len() - 1, "refused".to_owned()))));
        }
        self.request("checkpoint", |world, own| Some(check_epoch(world, own))).await?;
        self.request("end", |world, own| {
            Some(check_epoch(world, own).map(|()| {
                world.topic.extend(rows.iter().copied());
                world.checkpoint = Some(checkpoint.clone());
                Outcome::Committed
            }))
        })
        .await
    }
}
