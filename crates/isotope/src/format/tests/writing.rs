use super::*;

#[test]
fn the_vector_is_written_byte_for_byte() {
    let checksum = crc32c::crc32c(b"order-intake-service\0orders.placed\0\0\0\x01\x9e\xbd\x39\x2f\x0e");
    assert_eq!(
        Record::vector().lines(),
        [
            &format!("x-isotope: {VECTOR}"),
            &format!("x-isotope-trace-id: {VECTOR_ID}"),
            "x-isotope-origin-ts: 1781291101966",
            "x-isotope-origin-service: order-intake-service",
            "x-isotope-pipeline: order",
            "x-isotope-this-service: order-intake-service",
            "x-isotope-this-topic: orders.placed",
            "x-isotope-hop-count: 1",
            &format!("x-isotope-ext: 1;t={VECTOR_ID};h={checksum:08x};i=0000000000000001;n=1"),
        ]
    );
}

#[test]
fn an_id_is_a_uuid_v7_of_the_origin_time() {
    assert_eq!(TraceId::new(VECTOR_MS, [0xff; 10]).to_string(), "019ebd392f0e7fffbfffffffffffffff");
    assert_eq!(TraceId::new(VECTOR_MS, [0; 10]).to_string(), "019ebd392f0e70008000000000000000");
}

#[test]
fn sampling_follows_the_last_seven_bytes() {
    let kept = |rate| (0..=255).filter(|&byte| TraceId::new(1, [byte; 10]).is_sampled(rate)).count();
    assert_eq!([-1.0, 0.0, 0.25, 0.5, 1.0, 7.0, f64::NAN].map(kept), [0, 0, 64, 128, 256, 256, 0]);
}

#[test]
fn names_are_escaped_as_jackson_does() {
    let record = Record::sent(&Record::origin(1).context(), "a/é\u{1f}\u{7f}😀\"\\\u{8}\t\n\u{c}\r", "b", 1, 2);
    let expected = concat!(r#"{"s":"a/é\u001F"#, "\u{7f}", r#"\uD83D\uDE00\"\\\b\t\n\f\r","t":"b","m":1}],"x":false}"#);
    assert!(record.text("x-isotope").ends_with(expected), "{}", record.text("x-isotope"));
    assert_eq!(record.faults(), []);
}

#[test]
fn the_33rd_hop_evicts_the_origin() {
    let full = (2..=32).fold(Record::origin(1), |record, n| record.then(n));
    assert_eq!((full.text("x-isotope-hop-count"), full.stamp().evicted), ("32", false));
    let over = full.then(33);
    let stamp = over.stamp();
    assert_eq!((over.text("x-isotope-hop-count"), stamp.evicted, stamp.hop_count), ("32", true, Some(33)));
    assert!(stamp.hops.iter().map(|hop| hop.time_ms).eq(2..=33));

    let forty = Record::json(&VECTOR.replace('[', &format!("[{}", r#"{"s":"a","t":"b","m":1},"#.repeat(39))));
    let next = forty.then(2);
    assert_eq!((next.text("x-isotope-hop-count"), next.stamp().hop_count), ("40", Some(41)));
}

#[test]
fn two_sends_from_one_context_are_siblings() {
    let context = Record::origin(1).context();
    for hop_id in [2, 3] {
        let record = Record::sent(&context, "split", "lines", 9, hop_id);
        let ids = HopIds { index: 1, id: id(hop_id), parent: Some(id(1)) };
        assert_eq!((record.stamp().hop_count, record.stamp().ids), (Some(2), Some(ids)));
    }
}

#[test]
fn a_join_continues_its_first_traced_input_and_links_the_rest_once() {
    let (first, sibling) = (Record::origin(1).then(11), Record::origin(1).then(12));
    let java = Record::origin(3).without("x-isotope-ext");
    let traced = [&first, &sibling, &first, &java, &java].map(Record::context);
    let inputs = [Context::none(), Context::not_sampled()].into_iter().chain(traced).chain([Context::not_sampled()]);
    let output = Record::sent(&inputs.collect(), "join", "joined", 20, 20);

    let stamp = output.stamp();
    assert_eq!((stamp.trace, stamp.ids.unwrap().parent), (TraceId([1; 16]), Some(id(11))));
    let link = |byte, parent| Link { trace: TraceId([byte; 16]), parent };
    assert_eq!((stamp.links, stamp.links_omitted), (vec![link(1, Some(id(12))), link(3, None)], 0));
    assert_eq!(output.then(21).stamp().links, [], "links belong to one hop");

    let unsampled: Context = [Context::none(), Context::not_sampled(), Context::none()].iter().collect();
    assert_eq!(Record::sent(&unsampled, "a", "b", 1, 1).reading(), Reading::NotSampled);
}

#[test]
fn links_beyond_the_limit_are_counted_also_when_joins_are_joined() {
    let origin = Record::origin(1);
    let batch = |ids: std::ops::Range<u64>| ids.map(|n| origin.then(n).context()).collect::<Context>();
    let inputs: Context = [batch(2..102), batch(102..1202)].iter().collect();
    let output = Record::sent(&inputs, "batch", "batched", 1, 9999);
    let stamp = output.stamp();
    assert_eq!((stamp.links.len(), stamp.links_omitted, output.faults()), (LINKS_MAX, 199, vec![]));
}

#[test]
fn a_marker_copies_the_scalars_and_says_where_the_record_was() {
    let record = Record::vector();
    let consume = Consume { fetched_only: true, ..consume("mirror.orders-placed", "é; 100%") };
    let marker = Record::of(record.headers().marker(&consume).unwrap());
    assert_eq!(marker.lines()[..7], record.lines()[1..8]);
    let ext = format!("x-isotope-ext: 1;t={VECTOR_ID};r=mirror.orders-placed;q=2;o=41;g=%C3%A9%3B%20100%25;f=1");
    assert_eq!(marker.lines()[7..], ["x-isotope-consumer-service: ship", &ext]);
    assert!(matches!(marker.reading(), Reading::Marker(marker) if marker.fetched_only));

    let foreign = record.clone().with("x-isotope-trace-id", "f".repeat(32));
    for unmarked in [marker.clone(), foreign, Record::json(VECTOR), Record::default().with("x-isotope-ext", "1;s=0")] {
        assert_eq!(unmarked.headers().marker(&consume), None);
    }
}
