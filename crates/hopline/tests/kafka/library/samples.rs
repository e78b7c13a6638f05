//! Given the Java library's ids and times, we write the bytes that it wrote.

use std::num::NonZeroU64;

use hopline_isotope::format::{Consume, Context, Header, Position, Reading, Stamp, TraceHeaders};
use hopline_wire::{Scratch, batches};

type Headers = Vec<(String, Vec<u8>)>;

fn records(topic: &str) -> Vec<Headers> {
    let samples = std::env::var("HOPLINE_SAMPLES").expect("HOPLINE_SAMPLES names the folder of samples");
    let log = std::fs::read(format!("{samples}/isotope/{topic}-0/00000000000000000000.log")).unwrap();
    let mut records = Vec::new();
    for batch in batches(&log) {
        for record in batch.unwrap().records(&mut Scratch::default()).unwrap() {
            let headers = record.unwrap().headers();
            let owned = headers.map(|(name, value)| (String::from_utf8(name.into()).unwrap(), value.unwrap().into()));
            records.push(owned.collect());
        }
    }
    records
}

fn trace_headers(record: &Headers) -> TraceHeaders<'_> {
    record.iter().map(|(name, value)| (name, Some(&value[..]))).collect()
}

fn stamp(record: &Headers) -> Stamp<'_> {
    match trace_headers(record).read() {
        (Reading::Stamp(stamp), faults) if faults.is_empty() => stamp,
        other => panic!("not a clean stamp: {other:?}"),
    }
}

fn without_ext(mut written: Vec<Header>) -> Headers {
    assert_eq!(written.pop().unwrap().0, "x-isotope-ext");
    written.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_of_the_java_library_are_stamped_again_byte_for_byte() {
    let (placed, enriched) = (records("placed"), records("enriched"));
    assert_eq!((placed.len(), enriched.len()), (20, 19));
    for record in &placed {
        let java = stamp(record);
        let context = Context::start(java.trace, java.origin_ms.unwrap(), "intake", "orders");
        assert_eq!(&without_ext(context.stamp(&java.hops[0], NonZeroU64::MIN)), record);
    }
    for record in &enriched {
        let java = stamp(record);
        let input = placed.iter().find(|input| stamp(input).trace == java.trace).unwrap();
        assert_eq!(&without_ext(trace_headers(input).context().stamp(&java.hops[1], NonZeroU64::MIN)), record);
    }
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_of_the_java_library_are_marked_again_byte_for_byte() {
    let mut ours = Vec::new();
    for (topic, service) in [("placed", "enrich"), ("enriched", "ship")] {
        let position = Position { topic: topic.into(), partition: 0, offset: 0 };
        let consume = Consume { service, position, group: None, fetched_only: false };
        ours.extend(records(topic).iter().map(|record| without_ext(trace_headers(record).marker(&consume).unwrap())));
    }
    let mut java = records("isotope_consume_edge_markers");
    assert_eq!(java.len(), 40);
    // One order was read twice by each service.
    for markers in [&mut ours, &mut java] {
        markers.sort();
        markers.dedup();
    }
    assert_eq!(ours, java);
}
