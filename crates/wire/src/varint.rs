//! Variable-length integers: seven bits a byte, lowest first; signed ones are zigzagged.

/// Takes an unsigned varint off the front of `bytes`. `None` if it is cut off or overlong.
#[inline(always)]
pub(crate) fn take_unsigned(bytes: &mut &[u8]) -> Option<u64> {
    match **bytes {
        [low @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(low.into())
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        _ => {
            let (value, rest) = split_long(bytes)?;
            *bytes = rest;
            Some(value)
        }
    }
}

/// Takes the slice by value, so that the caller's cursor can stay in registers.
fn split_long(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, &bytes[index + 1..]));
        }
    }
    None
}

#[inline(always)]
pub(crate) fn take(bytes: &mut &[u8]) -> Option<i64> {
    take_unsigned(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Takes a length and that many bytes. A negative length is a null.
#[inline(always)]
pub(crate) fn take_nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let zigzag = take_unsigned(bytes)?;
    if zigzag & 1 == 1 {
        return Some(None);
    }
    bytes.split_off(..usize::try_from(zigzag >> 1).ok()?).map(Some)
}

/// How many bytes [`put`] writes.
#[inline]
pub(crate) fn size(value: i64) -> usize {
    let zigzag = ((value << 1) ^ (value >> 63)) as u64;
    (zigzag | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub(crate) fn put_unsigned(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn put(out: &mut Vec<u8>, value: i64) {
    put_unsigned(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline]
pub(crate) fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
