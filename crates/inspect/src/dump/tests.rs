use std::io::{self, Write};

use hopline_wire::Value;

use super::json::Json;
use super::*;

#[test]
fn an_encoded_surrogate_gets_one_replacement() {
    let cases: [(&[u8], &str); 5] = [
        (b"a\xed\xa0\x80b", "a\u{fffd}b"),
        (b"\xed\xa0", "\u{fffd}"),
        (b"\xed\xa0z", "\u{fffd}z"),
        (b"\xc0\x80\xf0\x9f", "\u{fffd}\u{fffd}\u{fffd}"),
        ("é😀".as_bytes(), "é😀"),
    ];
    for (bytes, expected) in cases {
        let mut text = Vec::new();
        put!(text, bytes);
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}

#[test]
fn doubles_and_escapes_are_javas() {
    let doubles = [0.0, 1024.0, 1e7, 1.5e-4, 0.001, f64::NEG_INFINITY, f64::NAN].map(Value::Float);
    let mut text = Vec::new();
    put!(text, Json(&doubles.into_iter().chain(["\x1f\n\"".into()]).collect()));
    assert_eq!(String::from_utf8(text).unwrap(), r#"[0.0,1024.0,1.0E7,1.5E-4,0.001,"-Infinity","NaN","\u001F\n\""]"#);
}

#[test]
fn releases_outside_the_range_are_refused() {
    assert_eq!("3.4.1".parse(), Ok(Release(3, 4)));
    for text in ["3.3", "3.10", "4.5", "4", "", "3.4.0.1", "x.y"] {
        assert!(text.parse::<Release>().unwrap_err().contains("from 3.4 to 4.4"), "{text}");
    }
}

#[test]
fn findings_beyond_the_limit_are_counted() {
    let (mut reports, mut told) = (Reports::default(), Vec::new());
    (0..(1 << 20) + 3).for_each(|_| reports.add(reports::Kind::Gap, "/a", 1, 5));
    reports.print(Release::NEWEST, &mut Out::new(&mut told)).unwrap();
    let expected = "Non-consecutive offsets in /a\n  1 is followed by 5\n3 further findings are not listed";
    assert!(told.starts_with(expected.as_bytes()));
}

#[test]
fn a_closed_output_stops_the_dump() {
    struct Closed;
    impl Write for Closed {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::BrokenPipe.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (options, mut told) = (Options { files: vec!["a.txt".to_owned()], ..Options::default() }, Vec::new());
    assert!(matches!(run(&options, &mut Closed, &mut told), Err(Stop::Output(_))));
    assert_eq!(told, b"");
}
