//! What can be wrong with a record's trace headers.

use std::fmt;

/// A kind of bad header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    /// The value does not parse.
    Malformed,
    /// The value is null. The header counts as absent.
    Null,
    /// The name occurs more than once. The last one counts.
    Repeated,
    /// The value is over a size limit, and was not used.
    Huge,
    /// A scalar header disagrees with `x-isotope`.
    Mismatch,
    /// `x-isotope-ext` has a version that this release does not know.
    UnknownVersion,
}

impl Fault {
    /// Every kind, in order of declaration.
    pub const ALL: [Fault; 6] =
        [Fault::Malformed, Fault::Null, Fault::Repeated, Fault::Huge, Fault::Mismatch, Fault::UnknownVersion];

    /// The name used in reports and metric labels.
    pub fn name(self) -> &'static str {
        match self {
            Fault::Malformed => "malformed",
            Fault::Null => "null",
            Fault::Repeated => "repeated",
            Fault::Huge => "huge",
            Fault::Mismatch => "mismatch",
            Fault::UnknownVersion => "unknown-version",
        }
    }
}

/// The kinds of fault found on one record.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Faults(u8);

impl Faults {
    /// Whether the headers were clean.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether this kind was found.
    pub fn contains(self, fault: Fault) -> bool {
        self.0 & (1 << fault as u8) != 0
    }

    /// Each kind found, once.
    pub fn iter(self) -> impl Iterator<Item = Fault> {
        Fault::ALL.into_iter().filter(move |&fault| self.contains(fault))
    }

    pub(super) fn insert(&mut self, fault: Fault) {
        self.0 |= 1 << fault as u8;
    }

    /// Keeps the fault, or passes the value on.
    #[inline]
    pub(super) fn note<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.insert(fault)).ok()
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
