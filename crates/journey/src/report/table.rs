//! A finished report, of either kind.

use std::io;
use std::sync::Arc;

use super::{Row, StuckRow, Tally};
use crate::judge::Situation;
use crate::spill::{Sorted, Space, Writer};

pub struct Table<'s> {
    situation: &'s Situation,
    rows: Rows,
}

enum Rows {
    Windowed(Tally),
    Stuck(Sorted),
}

impl<'s> Table<'s> {
    pub(crate) fn windowed(situation: &'s Situation, tally: Tally) -> Self {
        Table { situation, rows: Rows::Windowed(tally) }
    }

    /// The rows that [`StuckRow::write_to`] gave to `writers`, and the backlogs.
    pub(crate) fn stuck(situation: &'s Situation, space: &Arc<Space>, mut writers: Vec<Writer>) -> io::Result<Self> {
        let mut backlogs = Writer::new(space);
        for backlog in situation.backlogs() {
            StuckRow::of_backlog(backlog, situation).write_to(&mut backlogs)?;
        }
        writers.push(backlogs);
        Ok(Table { situation, rows: Rows::Stuck(Sorted::new(space, writers)?) })
    }

    pub fn each<E: From<io::Error>>(&self, visit: impl FnMut(Row) -> Result<(), E>) -> Result<(), E> {
        let Situation { names, steps, .. } = self.situation;
        match &self.rows {
            Rows::Windowed(tally) => tally.rows(names, |topic| steps.place(topic).depth).try_for_each(visit),
            Rows::Stuck(rows) => StuckRow::each(rows, visit),
        }
    }
}
