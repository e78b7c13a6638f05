//! Text as Java prints it, gathered into large blocks without the cost of `fmt`.

use std::io::{self, Write};

pub const BLOCK_BYTES: usize = 128 << 10;

/// Appends each [`Piece`] to a `Vec<u8>`.
macro_rules! put {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text: &mut Vec<u8> = $text.as_mut();
        $($crate::dump::text::Piece::put($piece, text);)+
    }};
}
pub(super) use put;

pub struct Out<'a> {
    pub text: Vec<u8>,
    sink: &'a mut dyn Write,
}

impl<'a> Out<'a> {
    pub fn new(sink: &'a mut dyn Write) -> Self {
        Self { text: Vec::new(), sink }
    }

    #[inline]
    pub fn end_line(&mut self) -> io::Result<()> {
        self.text.push(b'\n');
        if self.text.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Writes a block that was gathered elsewhere, without copying it.
    pub fn write(&mut self, block: &[u8]) -> io::Result<()> {
        self.flush()?;
        self.sink.write_all(block)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.write_all(&self.text)?;
        self.text.clear();
        self.sink.flush()
    }
}

pub trait Piece {
    fn put(self, text: &mut Vec<u8>);
}

impl Piece for &str {
    #[inline(always)]
    fn put(self, text: &mut Vec<u8>) {
        text.extend_from_slice(self.as_bytes());
    }
}

impl Piece for bool {
    #[inline]
    fn put(self, text: &mut Vec<u8>) {
        if self { "true" } else { "false" }.put(text);
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Piece for $number {
            #[inline]
            fn put(self, text: &mut Vec<u8>) {
                itoa::Buffer::new().format(self).put(text);
            }
        }
    )*};
}
numbers!(i8, i16, i32, i64, u32, u64);

/// As Java's `OptionalLong`.
impl Piece for Option<i64> {
    fn put(self, text: &mut Vec<u8>) {
        match self {
            Some(number) => put!(text, "OptionalLong[", number, "]"),
            None => "OptionalLong.empty".put(text),
        }
    }
}

/// As UTF-8. Java replaces what Rust does, except that an encoded surrogate gets one U+FFFD and not one a byte.
impl Piece for &[u8] {
    #[inline]
    fn put(mut self, text: &mut Vec<u8>) {
        if self.is_ascii() {
            return text.extend_from_slice(self);
        }
        while let Err(error) = str::from_utf8(self) {
            let (valid, rest) = self.split_at(error.valid_up_to());
            text.extend_from_slice(valid);
            "\u{fffd}".put(text);
            self = match rest {
                [0xed, 0xa0..=0xbf, 0x80..=0xbf, rest @ ..] | [0xed, 0xa0..=0xbf, rest @ ..] => rest,
                _ => &rest[error.error_len().unwrap_or(rest.len())..],
            };
        }
        text.extend_from_slice(self);
    }
}

/// What the hash tables of Java and Scala make of a hash code before they pick its slot.
pub fn spread(hash: i32) -> i32 {
    hash ^ (hash as u32 >> 16) as i32
}

/// Puts `items` in the order in which one of Scala's mutable hash tables lists them.
pub fn sort_as_scala<T>(items: &mut [T], hash: impl Fn(&T) -> i32) {
    let slots = (items.len() * 4 / 3 + 1).next_power_of_two().max(16);
    items.sort_by_cached_key(|item| (spread(hash(item)) as usize % slots, spread(hash(item))));
}
