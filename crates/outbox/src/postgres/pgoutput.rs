//! The replication stream's messages, and in them those of pgoutput's protocol 1. It has no socket or clock.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::event::{Cells, Column, Kind, Row};
use crate::rules::Lsn;

/// Postgres counts from the year 2000.
const EPOCH_MS: i64 = 946_684_800_000;

#[derive(Debug)]
pub enum Item {
    Keepalive(Lsn),
    Begin {
        commit: Lsn,
        time_ms: i64,
        xid: u32,
    },
    Commit {
        end: Lsn,
    },
    Insert(Row),
    Message {
        is_transactional: bool,
        prefix: Bytes,
        content: Bytes,
    },
    /// Another table's, or not an insert.
    Other,
}

pub struct Parser {
    oid: u32,
    columns: Option<Arc<[Column]>>,
    /// Of domains, which go by their base types.
    kinds: HashMap<u32, Kind>,
    /// Since the last insert of ours. A row keeps the whole buffer that it was read into, unless it is copied.
    other_bytes: usize,
}

impl Parser {
    /// For the table with this oid.
    pub fn new(oid: u32) -> Parser {
        Parser { oid, columns: None, kinds: HashMap::new(), other_bytes: 0 }
    }

    /// `None` if it is malformed.
    pub fn parse(&mut self, mut data: Bytes) -> Option<Item> {
        match data.try_get_u8().ok()? {
            b'k' => return lsn(&mut data).map(Item::Keepalive),
            // Two positions and the server's clock.
            b'w' if data.len() >= 24 => data.advance(24),
            _ => return None,
        }
        self.other_bytes = self.other_bytes.saturating_add(data.len());
        Some(match data.try_get_u8().ok()? {
            b'B' => Item::Begin {
                commit: lsn(&mut data)?,
                time_ms: data.try_get_i64().ok()? / 1000 + EPOCH_MS,
                xid: data.try_get_u32().ok()?,
            },
            b'C' => {
                let (_flags, _commit) = (data.try_get_u8().ok()?, lsn(&mut data)?);
                Item::Commit { end: lsn(&mut data)? }
            }
            b'Y' => {
                let (oid, schema, name) = (data.try_get_u32().ok()?, string(&mut data)?, string(&mut data)?);
                self.kinds.insert(
                    oid,
                    if schema.is_empty() { Kind::of_name(str::from_utf8(&name).ok()?) } else { Kind::Text },
                );
                Item::Other
            }
            b'R' if data.try_get_u32().ok()? == self.oid => {
                self.columns = Some(self.relation(data)?);
                Item::Other
            }
            b'I' if data.try_get_u32().ok()? == self.oid => {
                let is_sparse = std::mem::take(&mut self.other_bytes) > 2 * data.len();
                Item::Insert(self.tuple(if is_sparse { Bytes::copy_from_slice(&data) } else { data })?)
            }
            b'M' => {
                let (flags, _lsn, prefix) = (data.try_get_u8().ok()?, lsn(&mut data)?, string(&mut data)?);
                let is_whole = data.try_get_u32().ok()? as usize == data.len();
                is_whole.then_some(Item::Message { is_transactional: flags & 1 == 1, prefix, content: data })?
            }
            _ => Item::Other,
        })
    }

    fn relation(&self, mut data: Bytes) -> Option<Arc<[Column]>> {
        let (_schema, _name, _identity) = (string(&mut data)?, string(&mut data)?, data.try_get_u8().ok()?);
        let count = data.try_get_u16().ok()?;
        let column = |_| {
            let (_flags, name) = (data.try_get_u8().ok()?, String::from_utf8(string(&mut data)?.into()).ok()?);
            let (oid, _modifier) = (data.try_get_u32().ok()?, data.try_get_i32().ok()?);
            Some(Column { name, kind: self.kinds.get(&oid).copied().unwrap_or(Kind::of_oid(oid)) })
        };
        (0..count).map(column).collect()
    }

    fn tuple(&self, data: Bytes) -> Option<Row> {
        let (columns, mut rest, mut cells) = (self.columns.clone()?, &data[..], Cells::new());
        if rest.try_get_u8().ok()? != b'N' || usize::from(rest.try_get_u16().ok()?) != columns.len() {
            return None;
        }
        for _ in 0..columns.len() {
            cells.push(match rest.try_get_u8().ok()? {
                b'n' => None,
                b't' => {
                    let (length, start) = (rest.try_get_u32().ok()?, (data.len() - rest.len()) as u32);
                    rest = rest.get(length as usize..)?;
                    Some(start..start + length)
                }
                _ => return None,
            });
        }
        Some(Row { columns, data, cells })
    }
}

/// A standby's status, which asks for an answer. Only the flushed position moves a slot.
pub fn status(flushed: Lsn, now_ms: i64) -> Vec<u8> {
    let (lsn, time) = (flushed.0.to_be_bytes(), ((now_ms - EPOCH_MS) * 1000).to_be_bytes());
    [&b"r"[..], &lsn, &lsn, &lsn, &time, &[1]].concat()
}

fn lsn(data: &mut Bytes) -> Option<Lsn> {
    data.try_get_u64().ok().map(Lsn)
}

fn string(data: &mut Bytes) -> Option<Bytes> {
    let text = data.split_to(data.iter().position(|byte| *byte == 0)?);
    data.advance(1);
    Some(text)
}
