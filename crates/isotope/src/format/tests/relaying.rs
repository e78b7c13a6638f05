use super::*;

fn relay(topic: &str) -> Relay<'_> {
    Relay::new(Hop { service: "pro\"xy".into(), topic: topic.into(), time_ms: 77 }, "orders")
}

fn written(write: impl FnOnce(&mut dyn FnMut(&'static str, &[u8]))) -> Record {
    let mut headers = Vec::new();
    write(&mut |name, value| headers.push((name, value.to_vec())));
    Record::of(headers)
}

/// What the library writes for the same send, marked as a relay's.
fn expected(context: &Context) -> Vec<String> {
    let record = Record::sent(context, "pro\"xy", "out", 77, 9);
    let ext = format!("{};v=1", record.text("x-isotope-ext"));
    record.with("x-isotope-ext", ext).lines()
}

#[test]
fn a_relay_writes_what_the_library_would() {
    let trace = TraceId([3; 16]);
    let started = written(|put| relay("out").start(trace, 70, id(9), put));
    assert_eq!(started.lines(), expected(&Context::start(trace, 70, "pro\"xy", "orders")));
    let spaced = Record::json(&VECTOR.replace(',', ", "));
    let mut inputs = vec![started, spaced, Record::json(VECTOR), Record::vector().then_java(2), Record::vector()];
    (2..40).for_each(|n| inputs.push(inputs[inputs.len() - 1].then(n)));
    for input in inputs {
        assert_eq!(
            written(|put| relay("out").forward(&input.headers(), id(9), put)).lines(),
            expected(&input.context())
        );
    }
}

#[test]
fn a_stamp_for_the_same_topic_is_left_unless_a_relay_wrote_it() {
    let relayed = written(|put| relay("next").forward(&Record::vector().headers(), id(9), put));
    let cases = [
        (Record::default(), Due::Start),
        (Record::vector(), Due::Forward),
        (Record::vector().then(2), Due::Nothing),
        (relayed.then(3), Due::Nothing),
        (relayed.then_java(3), Due::Nothing),
        (relayed, Due::Forward),
        (written(|put| relay("next").decline(put)), Due::Nothing),
        (Record::vector().without("x-isotope"), Due::Nothing),
        (Record::default().with("x-isotope-ext", "2;z"), Due::Nothing),
        (Record::default().with("x-isotope-consumer-service", "ship"), Due::Nothing),
    ];
    for (record, due) in cases {
        assert_eq!(relay("next").due(&record.headers()), due, "{:?}", record.lines());
    }
}

#[test]
fn a_fetch_marker_is_the_librarys_with_no_group() {
    let (record, mut markers) = (Record::vector(), FetchMarkers::new("ship", "a b", 2));
    let consume = Consume { group: None, fetched_only: true, ..consume("a b", "") };
    let marker = written(|put| assert!(markers.mark(&record.headers(), 41, put)));
    assert_eq!(marker.lines(), Record::of(record.headers().marker(&consume).unwrap()).lines());
    assert!(!markers.mark(&marker.headers(), 41, |_, _| ()));
}
