use std::time::Duration;

use hopline_runtime::http::Answer;

use super::health::Backoff;
use super::otlp::Outcome;

fn outcome(status: u16, body: &[u8]) -> Outcome {
    Outcome::of(Ok(Answer { status, body: body.to_vec(), retry_after: None }))
}

#[test]
fn only_four_statuses_and_a_failed_connection_are_tried_again() {
    let again = (100..600).filter(|status| matches!(outcome(*status, b""), Outcome::TryAgain { .. }));
    assert_eq!(Vec::from_iter(again), [429, 502, 503, 504]);
    assert!(matches!(Outcome::of(Err("refused".to_owned())), Outcome::TryAgain { .. }));
}

#[test]
fn an_answer_is_read_whatever_it_holds() {
    let taken = |rejected, why: &str| Outcome::Taken { rejected, why: why.to_owned() };
    assert_eq!(outcome(200, b"\x0a\x07\x08\x03\x12\x03old"), taken(3, "old"));
    for body in [&b""[..], b"{}", b"\x0a\xff", b"\x0a\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"] {
        assert_eq!(outcome(200, body), taken(0, ""));
    }
    assert_eq!(outcome(400, b"\x08\x03\x12\x03bad"), Outcome::Refused("HTTP 400, bad".to_owned()));
    assert!(matches!(outcome(200, b"<!doctype html>"), Outcome::Refused(_)));
    assert!(!format!("{:?}", outcome(401, b"\x12\x06s3cr3t")).contains("s3cr3t"));
}

#[test]
fn pauses_double_and_a_receiver_can_lengthen_them_within_a_limit() {
    let mut backoff = Backoff::default();
    let asked = [None, None, Some(Duration::from_secs(9)), Some(Duration::MAX), Some(Duration::ZERO), None, None];
    assert_eq!(asked.map(|asked| backoff.next(asked).as_millis()), [250, 500, 9000, 300_000, 4000, 5000, 5000]);
}
