//! Scanning of header text. Every record of every report passes here, so it takes eight bytes at a time.

use super::{Fault, NAME_BYTES_MAX};

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

/// The index of the first `wanted`.
#[inline]
pub fn find(bytes: &[u8], wanted: u8) -> Option<usize> {
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted));
        let zeros = word.wrapping_sub(ONES) & !word & HIGH_BITS;
        if zeros != 0 {
            return Some(index * 8 + zeros.trailing_zeros() as usize / 8);
        }
    }
    let in_tail = tail.iter().position(|&byte| byte == wanted)?;
    Some(words.len() * 8 + in_tail)
}

/// The high bit of each byte in `low..=high`. Sound only for ASCII words.
#[inline]
fn within(word: u64, low: u8, high: u8) -> u64 {
    let at_least = |bound: u8| word.wrapping_add(ONES * u64::from(0x80 - bound));
    at_least(low) & !at_least(high + 1) & HIGH_BITS
}

/// Exactly 8 hex digits, in either case.
#[inline]
pub fn hex_u32(digits: &[u8]) -> Option<u32> {
    let word = u64::from_be_bytes(digits.try_into().ok()?);
    let letters = within(word | (ONES * 0x20), b'a', b'f');
    if word & HIGH_BITS != 0 || within(word, b'0', b'9') | letters != HIGH_BITS {
        return None;
    }
    let nibbles = (word & (ONES * 0x0f)) + (letters >> 7) * 9;
    let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    let pairs = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
    Some((pairs | pairs >> 16) as u32)
}

/// Exactly 16 hex digits, in either case.
#[inline]
pub fn hex_u64(digits: &[u8]) -> Option<u64> {
    let (high, low) = digits.split_at_checked(8)?;
    Some(u64::from(hex_u32(high)?) << 32 | u64::from(hex_u32(low)?))
}

/// The number that `bytes` begin with, and its length: 1 to 18 digits, which cannot overflow.
#[inline]
pub fn leading_number(bytes: &[u8]) -> Option<(i64, usize)> {
    let (mut value, mut length) = eight_digits(bytes).map_or((0, 0), |value| (value, 8));
    while let Some(digit @ b'0'..=b'9') = bytes.get(length) {
        if length == 18 {
            return None;
        }
        value = value * 10 + i64::from(digit - b'0');
        length += 1;
    }
    (length > 0).then_some((value, length))
}

#[inline]
fn eight_digits(bytes: &[u8]) -> Option<i64> {
    let word = u64::from_le_bytes(*bytes.first_chunk()?);
    if word & HIGH_BITS != 0 || within(word, b'0', b'9') != HIGH_BITS {
        return None;
    }
    let digits = word & (ONES * 0x0f);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(i64::from((fours * 10_000 + (fours >> 32)) as u32))
}

/// A whole value as a decimal number.
#[inline]
pub fn number<T: TryFrom<i64>>(bytes: &[u8]) -> Result<T, Fault> {
    let value = match leading_number(bytes) {
        Some((value, length)) if length == bytes.len() => value,
        _ => name(bytes)?.trim().parse().map_err(|_| Fault::Malformed)?,
    };
    T::try_from(value).map_err(|_| Fault::Malformed)
}

/// A whole value as a name.
#[inline]
pub fn name(bytes: &[u8]) -> Result<&str, Fault> {
    if bytes.len() > NAME_BYTES_MAX {
        return Err(Fault::Huge);
    }
    str::from_utf8(bytes).map_err(|_| Fault::Malformed)
}
