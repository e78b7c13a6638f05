//! Trace ids, and the sampling decision that follows from one.

use std::fmt;
use std::str::FromStr;

use super::text;

/// The id that every record of one trace shares. Shown as 32 lower-case hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceId(pub [u8; 16]);

impl TraceId {
    /// The UUIDv7 of an origin time and ten random bytes.
    pub fn new(origin_ms: i64, random: [u8; 10]) -> TraceId {
        let mut bytes = [0; 16];
        bytes[..6].copy_from_slice(&origin_ms.to_be_bytes()[2..]);
        bytes[6..].copy_from_slice(&random);
        bytes[6] = bytes[6] & 0x0f | 0x70;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        TraceId(bytes)
    }

    /// Whether this id is among the share `rate` (0 to 1) of ids that are traced.
    ///
    /// The last seven bytes decide, so an id kept at one rate is kept at every higher one.
    pub fn is_sampled(self, rate: f64) -> bool {
        const RANGE: u64 = 1 << 56;
        let random = u128::from_be_bytes(self.0) as u64 % RANGE;
        let kept = (rate * RANGE as f64) as u64;
        random >= RANGE.saturating_sub(kept)
    }

    #[inline]
    pub(super) fn from_hex(digits: &[u8]) -> Option<TraceId> {
        let (high, low) = digits.split_at_checked(16)?;
        let id = u128::from(text::hex_u64(high)?) << 64 | u128::from(text::hex_u64(low)?);
        Some(TraceId(id.to_be_bytes()))
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TraceId({self})")
    }
}

impl FromStr for TraceId {
    type Err = ParseTraceIdError;

    fn from_str(text: &str) -> Result<TraceId, ParseTraceIdError> {
        TraceId::from_hex(text.as_bytes()).ok_or(ParseTraceIdError)
    }
}

/// The text was not a trace id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a trace id is 32 hex digits with no dashes, as in the header x-isotope-trace-id")]
#[non_exhaustive]
pub struct ParseTraceIdError;
