//! Scanning of header text. Every record of every report passes here, so it takes eight bytes at a time.

use super::{Fault, NAME_BYTES_MAX};

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

/// Sets the high bit of the first byte below `bound`, and perhaps of later ones.
#[inline(always)]
fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word & HIGH_BITS
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

#[inline(always)]
fn find_in_words(words: &[[u8; 8]], matches: impl Fn(u64) -> u64) -> Option<usize> {
    words.iter().enumerate().find_map(|(index, word)| {
        let found = matches(u64::from_le_bytes(*word));
        (found != 0).then(|| index * 8 + found.trailing_zeros() as usize / 8)
    })
}

/// The index of the first `wanted`.
#[inline(always)]
pub fn find(bytes: &[u8], wanted: u8) -> Option<usize> {
    let (words, tail) = bytes.as_chunks();
    find_in_words(words, |word| equal(word, wanted))
        .or_else(|| Some(words.len() * 8 + tail.iter().position(|&byte| byte == wanted)?))
}

/// The index of the first quote, backslash or control character. It may miss one in the last seven bytes.
#[inline(always)]
pub fn find_json_special(bytes: &[u8]) -> Option<usize> {
    find_in_words(bytes.as_chunks().0, |word| equal(word, b'"') | equal(word, b'\\') | below(word, b' '))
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
#[inline(always)]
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
