//! A partition's log, written as text, with what a reader should make of it.

use std::collections::BTreeMap;
use std::ops::Range;

use hopline_wire::{BatchBuilder, Codec, Marker};
use tempfile::TempDir;

/// Each record's timestamp is its offset, and so is its key.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub batches: Vec<(Range<i64>, Vec<u8>)>,
    pub start: i64,
    /// The first offset, by producer id.
    pub open: BTreeMap<i64, i64>,
    /// The producer id, and the offsets from the first record to the marker.
    pub aborts: Vec<(i64, Range<i64>)>,
    /// For each offset, its producer and what `Sketcher` should draw.
    offsets: Vec<(i64, char)>,
    pub value_bytes: usize,
}

impl Log {
    pub fn new(text: &str) -> Self {
        Self::with_values(0, text)
    }

    pub fn with_values(value_bytes: usize, text: &str) -> Self {
        let mut log = Self { value_bytes, ..Self::default() };
        log.append(text);
        log
    }

    /// `n3` is a batch of three plain records, and `_3` three offsets that compaction removed.
    /// `p3` is a batch in the transaction of producer `p`, which `p+` commits and `p-` aborts.
    pub fn append(&mut self, text: &str) {
        for word in text.split_whitespace() {
            let who = i64::from(word.as_bytes()[0]);
            match (&word[..1], &word[1..]) {
                (_, "+") => self.marker(who, Marker::Commit),
                (_, "-") => self.marker(who, Marker::Abort),
                ("_", count) => self.offsets.extend(vec![(-1, '_'); count.parse().unwrap()]),
                ("n", count) => self.data(None, count.parse().unwrap()),
                (_, count) => self.data(Some(who), count.parse().unwrap()),
            }
        }
    }

    fn data(&mut self, producer: Option<i64>, count: i64) {
        let offsets = self.end()..self.end() + count;
        let mut builder = BatchBuilder::new(offsets.start).codec(Codec::None);
        if let Some(id) = producer {
            builder = builder.transactional(id, 0);
            self.open.entry(id).or_insert(offsets.start);
        }
        let value = vec![0; self.value_bytes];
        for offset in offsets.clone() {
            builder.push(offset, Some(&offset.to_be_bytes()), Some(&value), &[]);
            self.offsets.push(producer.map_or((-1, 'c'), |id| (id, 'o')));
        }
        self.batches.push((offsets, builder.build()));
    }

    fn marker(&mut self, id: i64, marker: Marker) {
        let offset = self.end();
        if let (Some(first), Marker::Abort) = (self.open.remove(&id), marker) {
            self.aborts.push((id, first..offset));
        }
        for entry in self.offsets.iter_mut().filter(|entry| **entry == (id, 'o')) {
            entry.1 = if marker == Marker::Abort { 'a' } else { 'c' };
        }
        self.offsets.push((id, '.'));
        let bytes = BatchBuilder::marker(offset, offset, id, 1, marker);
        self.batches.push((offset..offset + 1, bytes));
    }

    /// Inverts a byte of a batch.
    pub fn corrupt(mut self, batch: usize, byte: usize) -> Self {
        self.batches[batch].1[byte] ^= 0x7f;
        self
    }

    pub fn end(&self) -> i64 {
        self.offsets.len() as i64
    }

    pub fn stable(&self) -> i64 {
        self.open.values().copied().fold(self.end(), i64::min)
    }

    pub fn first_since(&self, time: i64) -> Option<i64> {
        (time.max(self.start)..self.end()).find(|&offset| self.offsets[offset as usize].1 != '_')
    }

    pub fn sketch(&self) -> String {
        self.offsets.iter().map(|(_, mark)| mark).collect()
    }

    /// As partition `index` of the topic `t`, with an empty newest segment after it.
    pub fn save(&self, index: i32) -> TempDir {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join(format!("t-{index}"));
        std::fs::create_dir(&folder).unwrap();
        let bytes: Vec<_> = self.batches.iter().flat_map(|(_, bytes)| bytes.clone()).collect();
        for (base, bytes) in [(self.end(), vec![]), (0, bytes)] {
            std::fs::write(folder.join(format!("{base:020}.log")), bytes).unwrap();
        }
        dir
    }
}
