//! A row as Postgres prints it. Both modes give this form, so both give Kafka the same bytes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

/// The types that are read otherwise than as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bytes,
    Integer,
    Text,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

/// Where each cell lies in its row's bytes, unless it is null.
pub type Cells = SmallVec<[Option<Range<u32>>; 10]>;

#[derive(Clone, Debug)]
pub struct Row {
    pub columns: Arc<[Column]>,
    pub data: Bytes,
    pub cells: Cells,
}

impl Kind {
    pub fn of_oid(oid: u32) -> Kind {
        match oid {
            17 => Kind::Bytes,
            20 | 21 | 23 => Kind::Integer,
            _ => Kind::Text,
        }
    }

    /// Of a type in `pg_catalog`.
    pub fn of_name(name: &str) -> Kind {
        match name {
            "bytea" => Kind::Bytes,
            "int2" | "int4" | "int8" => Kind::Integer,
            _ => Kind::Text,
        }
    }
}

impl Row {
    pub fn new<'a>(cells: impl IntoIterator<Item = (&'a str, Kind, Option<&'a [u8]>)>) -> Row {
        let (mut columns, mut data, mut ranges) = (Vec::new(), Vec::new(), Cells::new());
        for (name, kind, cell) in cells {
            columns.push(Column { name: name.to_owned(), kind });
            ranges.push(cell.map(|cell| data.len() as u32..(data.len() + cell.len()) as u32));
            data.extend_from_slice(cell.unwrap_or_default());
        }
        Row { columns: columns.into(), data: data.into(), cells: ranges }
    }

    #[inline]
    pub fn cell(&self, index: usize) -> Option<&[u8]> {
        let range = self.cells.get(index)?.as_ref()?;
        self.data.get(range.start as usize..range.end as usize)
    }

    /// Every connection asks for UTF-8.
    #[inline]
    pub fn text(&self, index: usize) -> Option<&str> {
        str::from_utf8(self.cell(index)?).ok()
    }

    pub fn parse<T: std::str::FromStr>(&self, index: usize) -> Option<T> {
        self.text(index)?.parse().ok()
    }

    pub fn string(&self, index: usize) -> String {
        self.text(index).unwrap_or_default().to_owned()
    }

    pub fn is_true(&self, index: usize) -> bool {
        self.cell(index) == Some(b"t")
    }

    /// What a `bytea` holds, or else the text.
    #[inline]
    pub fn bytes(&self, index: usize) -> Result<Option<Bytes>, String> {
        let Some(cell) = self.cell(index) else { return Ok(None) };
        match &self.columns[index] {
            Column { kind: Kind::Bytes, name } => match super::text::bytea(cell) {
                Some(bytes) => Ok(Some(bytes.into())),
                None => Err(format!("{name} is not a bytea in hex")),
            },
            _ => Ok(Some(self.data.slice_ref(cell))),
        }
    }
}
