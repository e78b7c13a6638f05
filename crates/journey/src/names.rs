//! Topics, services, pipelines and groups as small numbers, so that a fact stays small.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The most distinct names taken from headers. Further ones share [`Name::OVERFLOW`].
pub const NAMES_MAX: usize = 100_000;

/// A name in a [`Names`] table. Its number depends on reading order, so output sorts by text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(u32);

impl Name {
    /// No name at all: null in a report.
    pub const NONE: Name = Name(0);
    pub const UNKNOWN: Name = Name(1);
    pub const DEFAULT: Name = Name(2);
    pub const OVERFLOW: Name = Name(3);

    pub fn numbered(number: u32) -> Name {
        Name(number)
    }

    pub fn number(self) -> u32 {
        self.0
    }
}

#[derive(Debug)]
pub struct Names {
    table: RwLock<Table>,
    overflowed: AtomicU64,
}

#[derive(Debug)]
struct Table {
    texts: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, Name>,
}

impl Default for Names {
    fn default() -> Self {
        let table = Table { texts: vec!["".into()], numbers: HashMap::default() };
        let names = Names { table: RwLock::new(table), overflowed: AtomicU64::new(0) };
        for text in ["unknown", "default", "(too many names)"] {
            names.add(text);
        }
        names
    }
}

impl Names {
    /// Adds a name from the configuration or the cluster's metadata, which the limit does not bind.
    pub fn add(&self, text: &str) -> Name {
        self.add_within(text, usize::MAX).unwrap_or(Name::OVERFLOW)
    }

    fn add_within(&self, text: &str, limit: usize) -> Option<Name> {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = table.numbers.get(text) {
            return Some(*name);
        }
        if table.texts.len() >= limit {
            return None;
        }
        let name = Name(u32::try_from(table.texts.len()).ok()?);
        let text: Arc<str> = text.into();
        table.texts.push(text.clone());
        table.numbers.insert(text, name);
        Some(name)
    }

    /// The name's text; empty for [`Name::NONE`].
    pub fn text(&self, name: Name) -> Arc<str> {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        table.texts.get(name.0 as usize).cloned().unwrap_or_default()
    }

    pub fn optional(&self, name: Name) -> Option<String> {
        (name != Name::NONE).then(|| self.text(name).to_string())
    }

    pub fn len(&self) -> usize {
        self.table.read().unwrap_or_else(PoisonError::into_inner).texts.len()
    }

    /// The names that came after the first `count`.
    pub fn since(&self, count: usize) -> Vec<(Name, Arc<str>)> {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        (0..).map(Name).zip(&table.texts).skip(count).map(|(name, text)| (name, text.clone())).collect()
    }

    pub fn count_overflows(&self, times: u64) {
        self.overflowed.fetch_add(times, Ordering::Relaxed);
    }

    pub fn problem(&self) -> Option<String> {
        let problem = || {
            format!(
                "headers hold over {NAMES_MAX} distinct names, and the rest are lumped together; narrow --topics, and --rebuild a store"
            )
        };
        (self.overflowed() > 0).then(problem)
    }

    /// How many times a name was refused for lack of room.
    pub fn overflowed(&self) -> u64 {
        self.overflowed.load(Ordering::Relaxed)
    }
}

/// One thread's lock-free way into a shared [`Names`] table, for names taken from headers.
pub struct NameCache {
    names: Arc<Names>,
    seen: HashMap<Box<str>, Name>,
}

impl NameCache {
    pub fn new(names: Arc<Names>) -> Self {
        NameCache { names, seen: HashMap::default() }
    }

    pub fn get(&mut self, text: &str) -> Name {
        if let Some(name) = self.seen.get(text) {
            return *name;
        }
        let Some(name) = self.names.add_within(text, NAMES_MAX) else {
            self.names.count_overflows(1);
            return Name::OVERFLOW;
        };
        self.seen.insert(text.into(), name);
        name
    }

    pub fn optional(&mut self, text: Option<&str>) -> Name {
        text.map_or(Name::NONE, |text| self.get(text))
    }
}
