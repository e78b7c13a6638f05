use super::*;
use Fault::*;

#[test]
fn the_vector_reads_back() {
    let record = Record::json(VECTOR);
    let stamp = record.stamp();
    assert_eq!(stamp.trace.to_string(), VECTOR_ID);
    assert_eq!((stamp.origin_ms, stamp.hop_count, stamp.hop_count_exact), (Some(VECTOR_MS), Some(1), true));
    let names = [stamp.origin_service, stamp.pipeline, stamp.service, stamp.topic].map(Option::unwrap);
    assert_eq!(names, ["order-intake-service", "order", "order-intake-service", "orders.placed"]);
    assert_eq!(stamp.hops[0].time_ms, VECTOR_MS);
    assert_eq!(record.faults(), []);
}

/// Each row is an incoming `x-isotope`, and what follows `"t":T,` in the one written next, up to the new hop.
/// All but the last two are what the Java library writes.
#[test]
fn what_java_accepts_is_continued_as_java_does() {
    let table = r#"
        { "s" : "a", "o" : 7, "t" : T } and more   | "o":7,"s":"a","p":null,"h":[
        {"t":T,"s":"a"}                            | "o":0,"s":"a","p":null,"h":[
        {"t":T,"s":"a","o":null,"h":null,"x":null} | "o":0,"s":"a","p":null,"h":[
        {"t":T,"s":"a","o":" +12 "}                | "o":12,"s":"a","p":null,"h":[
        {"t":T,"s":"a","o":-12.9}                  | "o":-12,"s":"a","p":null,"h":[
        {"t":T,"s":"a","o":1e3,"p":5}              | "o":1000,"s":"a","p":"5","h":[
        {"t":T,"s":"a","p":"\u00e9\/"}             | "o":0,"s":"a","p":"é/","h":[
        {"t":T,"s":"a","h":[{},null]}              | "o":0,"s":"a","p":null,"h":[{"s":null,"t":null,"m":0},null,
        {"t":T,"s":"a","h":[{"m":"4","t":"b"}]}    | "o":0,"s":"a","p":null,"h":[{"s":null,"t":"b","m":4},
        {"t":T,"z":1,"h":[{"s":"a","t":"b","z":1}]}| "o":0,"s":null,"p":null,"h":[{"s":"a","t":"b","m":0},
        {"t":T}                                    | "o":0,"s":null,"p":null,"h":["#;
    let id = r#""AZ69OS8OeG+9zufGfF2sbw==""#;
    for (given, expected) in table.trim().lines().map(|row| row.split_once("| ").unwrap()) {
        let record = Record::json(&given.replace('T', id));
        assert_eq!(record.faults(), [], "{given}");
        let expected = format!(r#"{{"t":{id},{expected}{{"s":"rust","t":"next","m":2}}],"x":false}}"#);
        assert_eq!(record.then(2).text("x-isotope"), expected, "{given}");
    }
    assert_eq!(Record::json(&format!("\u{feff}{VECTOR}")).stamp().trace.to_string(), VECTOR_ID);
    assert!(Record::json(&VECTOR.replace("false", "1")).stamp().evicted);
}

#[test]
fn unusable_json_leaves_the_scalars_for_reports_but_continues_nothing() {
    let hop = r#"{"s":"a","t":"b","m":1},"#;
    let with_hops = |count: usize| VECTOR.replace('[', &format!("[{}", hop.repeat(count - 1)));
    let with_name = |length| VECTOR.replace(r#""order""#, &format!("\"{}\"", "p".repeat(length)));
    let padded = |length: usize| VECTOR.to_owned() + &" ".repeat(length - VECTOR.len());
    for (json, faults) in [
        ("null".to_owned(), &[][..]),
        (String::new(), &[Malformed]),
        ("not json".to_owned(), &[Malformed]),
        ("[".repeat(60_000), &[Malformed]),
        (VECTOR[..171].to_owned(), &[Malformed]),
        (VECTOR.replace("==", ""), &[Malformed]),
        (VECTOR.replace('+', "-"), &[Malformed]),
        (VECTOR.replace("AZ69", ""), &[Malformed]),
        (VECTOR.replacen(r#""t""#, r#""z""#, 1), &[Malformed]),
        (VECTOR.replacen("1781", "99999991781", 1), &[Malformed]),
        (with_hops(HOPS_MAX + 1), &[Huge]),
        (with_name(NAME_BYTES_MAX + 1), &[Huge]),
        (padded(HEADER_BYTES_MAX + 1), &[Huge]),
    ] {
        let record = Record::vector().with("x-isotope", &json);
        let stamp = record.stamp();
        assert_eq!(record.faults(), faults, "{json:.200}");
        assert_eq!((stamp.trace.to_string().as_str(), stamp.origin_ms), (VECTOR_ID, Some(VECTOR_MS)));
        assert_eq!((stamp.hops.len(), stamp.hop_count, stamp.ids), (0, Some(1), None));
        assert_eq!(stamp.topic.unwrap(), "orders.placed");
        assert!(record.context().is_none());
        assert_eq!(Record::json(&json).reading(), Reading::Bare);
    }
    for at_the_limit in [with_hops(HOPS_MAX), with_name(NAME_BYTES_MAX), padded(HEADER_BYTES_MAX)] {
        assert_eq!(Record::json(&at_the_limit).faults(), []);
    }
}

#[test]
fn a_bad_scalar_or_extension_is_counted_and_the_record_stays_traced() {
    let with = |name, value: &[u8]| Record::vector().with(name, value);
    let ext = |more: &str| with("x-isotope-ext", (Record::vector().text("x-isotope-ext").to_owned() + more).as_bytes());
    for (record, faults) in [
        (with("x-isotope-origin-ts", b"abc"), &[Malformed][..]),
        (with("x-isotope-hop-count", b"-1"), &[Malformed]),
        (with("x-isotope-trace-id", b"0123"), &[Malformed]),
        (with("x-isotope-this-topic", b"\xff"), &[Malformed]),
        (with("x-isotope-this-topic", &[b'a'; 1025]), &[Huge]),
        (with("x-isotope-origin-ts", b"1"), &[Mismatch]),
        (with("x-isotope-pipeline", b"other"), &[Mismatch]),
        (with("x-isotope-hop-count", b"2"), &[Mismatch]),
        (with("x-isotope-trace-id", VECTOR_ID.to_uppercase().as_bytes()), &[]),
        (with("X-Isotope-Trace-Id", b"0123"), &[]),
        (with("x-isotope-ext", b"2;anything"), &[UnknownVersion]),
        (with("x-isotope-ext", b""), &[Malformed]),
        (with("x-isotope-ext", b"1;n=1"), &[Malformed]),
        (ext(";z=1;later=2;;flag"), &[]),
        (ext(";p=0000000000000000"), &[Malformed]),
        (ext(";l=nonsense"), &[Malformed]),
        (ext(&format!(";l={}", [VECTOR_ID; 1001].join(","))), &[Huge]),
        (ext(&";".repeat(HEADER_BYTES_MAX)), &[Huge]),
        (Record::vector().and("x-isotope-pipeline", None).and("x-isotope-hop-count", None), &[Null, Repeated]),
        (with("x-isotope", b"{").and("x-isotope", Some(VECTOR.as_bytes())), &[Repeated]),
    ] {
        assert_eq!(record.faults(), faults, "{record:?}");
        let plain = Record::json(VECTOR);
        let stamp = Stamp { ids: None, ..record.stamp() };
        assert_eq!(format!("{stamp:?}"), format!("{:?}", plain.stamp()));
    }
}

#[test]
fn scalars_alone_claim_only_what_they_can() {
    let scalars = Record::vector().without("x-isotope");
    let bad_time = scalars.clone().with("x-isotope-origin-ts", "abc");
    assert_eq!((bad_time.stamp().origin_ms, bad_time.faults()), (None, vec![Malformed]));
    assert!(scalars.stamp().hop_count_exact);
    assert!(!scalars.with("x-isotope-hop-count", "32").stamp().hop_count_exact);
}

#[test]
fn this_topic_wins_over_the_last_hop_only_within_one_trace() {
    let moved = Record::vector().with("x-isotope-this-topic", "moved");
    assert_eq!((moved.stamp().topic.unwrap(), moved.faults()), ("moved".into(), vec![Mismatch]));
    let foreign = moved.clone().with("x-isotope-trace-id", "f".repeat(32));
    assert_eq!((foreign.stamp().topic.unwrap(), foreign.faults()), ("orders.placed".into(), vec![Mismatch]));
    assert_eq!(foreign.stamp().trace.to_string(), VECTOR_ID);
}

#[test]
fn a_stale_extension_names_an_ancestor_and_keeps_its_links_to_itself() {
    let inputs: Context = [Record::origin(1).context(), Record::origin(9).context()].iter().collect();
    let joined = Record::sent(&inputs, "join", "joined", 2, 2);
    assert_eq!(joined.stamp().links.len(), 1);

    let forwarded = joined.then_java(3);
    let stamp = forwarded.stamp();
    assert_eq!(stamp.ids, Some(HopIds { index: 1, id: id(2), parent: Some(id(1)) }));
    assert_eq!((stamp.hop_count, stamp.links, forwarded.faults()), (Some(3), vec![], vec![]));
    assert_eq!(forwarded.then(4).stamp().ids, Some(HopIds { index: 3, id: id(4), parent: None }));
}

#[test]
fn the_extensions_fields_may_come_in_any_order() {
    let record = Record::origin(1).then(2);
    let mut fields: Vec<_> = record.text("x-isotope-ext").split(';').collect();
    for _ in 1..fields.len() {
        fields[1..].rotate_left(1);
        let rotated = record.clone().with("x-isotope-ext", fields.join(";"));
        assert_eq!((rotated.stamp().ids, rotated.faults()), (record.stamp().ids, vec![]));
    }
}

#[test]
fn an_extension_of_another_trace_or_branch_is_ignored() {
    let origin = Record::origin(1);
    for other in [Record::origin(2).then(2), origin.then(7), origin.then(2).then(3)] {
        let record = origin.then(2).with("x-isotope-ext", other.text("x-isotope-ext"));
        assert_eq!((record.stamp().ids, record.stamp().hop_count, record.faults()), (None, Some(2), vec![]));
    }
}

#[test]
fn the_true_count_is_lost_for_good_once_its_hop_is_evicted() {
    let counted = |record: &Record| (record.stamp().hop_count, record.stamp().hop_count_exact);
    let forty = (2..=40).fold(Record::origin(1), |record, n| record.then(n));
    let still_listed = (41..=71).fold(forty, |record, n| record.then_java(n));
    assert_eq!(counted(&still_listed), (Some(71), true));
    let evicted = still_listed.then_java(72);
    assert_eq!(counted(&evicted), (Some(32), false));
    let next = evicted.then(73);
    assert_eq!((counted(&next), next.stamp().ids.unwrap().id), ((Some(32), false), id(73)));
}

#[test]
fn not_sampled_is_passed_on_until_java_starts_a_trace() {
    let unsampled = Record::sent(&Context::not_sampled(), "a", "b", 1, 1).then(2);
    assert_eq!(unsampled.lines(), ["x-isotope-ext: 1;s=0"]);
    assert_eq!(unsampled.reading(), Reading::NotSampled);
    let restarted = Record::vector().with("x-isotope-ext", "1;s=0");
    assert_eq!((restarted.then(2).stamp().hop_count, restarted.faults()), (Some(2), vec![]));
}

#[test]
fn a_java_marker_has_no_position() {
    let scalars = Record::vector().without("x-isotope").without("x-isotope-ext");
    let record = scalars.with("x-isotope-consumer-service", "ship");
    let Reading::Marker(marker) = record.reading() else { panic!("not a marker") };
    assert_eq!((&*marker.consumer, marker.hop_count), ("ship", Some(1)));
    assert_eq!((marker.position, marker.group, marker.fetched_only), (None, None, false));

    let unreadable = record.clone().with("x-isotope-consumer-service", b"\xff");
    assert!(matches!(unreadable.reading(), Reading::Marker(marker) if marker.consumer == "unknown"));
    assert_eq!(record.clone().without("x-isotope-trace-id").reading(), Reading::Bare);
}
