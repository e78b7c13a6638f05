//! Trace headers. Each part of an input is one header: a byte that picks its name, then its value.

#![no_main]

use std::num::NonZeroU64;

use hopline_fuzz::{SEPARATOR, bounded, parts, sow};
use hopline_isotope::format::{
    Consume, Context, Faults, HOPS_KEPT, HOPS_MAX, Header, Hop, LINKS_MAX, Position, Reading, STAMP_HEADERS, Stamp,
    TraceHeaders, TraceId,
};

/// JSON of many small objects costs the most.
const DECODED_PER_BYTE_MAX: usize = 256;
const CONSUME: Consume = Consume {
    service: "billing",
    position: Position { topic: std::borrow::Cow::Borrowed("placed"), partition: 2, offset: 40 },
    group: Some("a group;=%"),
    fetched_only: true,
};

type Pairs<'a> = Vec<(&'static str, Option<&'a [u8]>)>;

libfuzzer_sys::fuzz_target!(init: sow(seeds()), |input: &[u8]| {
    let pair = |part| {
        let (pick, value) = <[u8]>::split_first(part)?;
        Some((names().nth(usize::from(pick % 16))?, (*pick < 0x80).then_some(value)))
    };
    let pairs: Pairs = parts(input).into_iter().filter_map(pair).collect();
    let headers: TraceHeaders = pairs.iter().copied().collect();
    let ((reading, _), context) =
        bounded(4096 + DECODED_PER_BYTE_MAX * input.len(), || (headers.read(), headers.context()));
    readers_agree(&pairs);
    if let Reading::Stamp(stamp) = &reading {
        assert!(stamp.hops.len() <= HOPS_MAX && stamp.links.len() <= LINKS_MAX);
        assert!(stamp.ids.is_none_or(|ids| ids.index < stamp.hops.len()));
        goes_on(stamp, &context);
        is_marked(stamp, &headers);
    }
});

fn names() -> impl Iterator<Item = &'static str> {
    STAMP_HEADERS.into_iter().chain(["x-isotope-consumer-service", "x-isotope-other", "other"])
}

fn hop(time_ms: i64) -> Hop<'static> {
    Hop { service: "intake".into(), topic: "placed".into(), time_ms }
}

fn collect(written: &[Header]) -> TraceHeaders<'_> {
    written.iter().map(|(name, value)| (name, Some(&value[..]))).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let start = |random, service| Context::start(TraceId::new(1_000, [random; 10]), 1_000, service, "orders");
    let mut chain = vec![start(1, "intake").stamp(&hop(1_781_291_101_966), NonZeroU64::MIN)];
    for time in 0..=HOPS_KEPT as i64 {
        chain.push(collect(chain.last().unwrap()).context().stamp(&hop(time), NonZeroU64::MAX));
    }
    let linked: Context = [start(2, "\"é\u{1f4e6}\n"), collect(&chain[1]).context(), start(3, "")].iter().collect();
    let loose = br#"{"t":[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,-1],"o":"1","s":1.5,"h":[null,{"m":2e3}],"x":"true"}"#;
    let records = [
        chain[0].clone(),
        chain[1].clone(),
        chain.last().unwrap().clone(),
        linked.stamp(&hop(5), NonZeroU64::MIN),
        collect(&chain[0]).marker(&CONSUME).unwrap(),
        Context::not_sampled().stamp(&hop(5), NonZeroU64::MIN),
        vec![(STAMP_HEADERS[0], loose.to_vec())],
    ];
    let part = |(name, value): Header| [vec![names().position(|known| known == name).unwrap() as u8], value].concat();
    records.map(|record| record.into_iter().map(part).collect::<Vec<_>>().join(&SEPARATOR[..])).into()
}

/// A space after the opening brace takes the JSON from the fast reader to the general one.
fn readers_agree(pairs: &Pairs<'_>) {
    let json = pairs.iter().rposition(|(name, _)| *name == STAMP_HEADERS[0]);
    let Some((at, Some([b'{', rest @ ..]))) = json.map(|at| (at, pairs[at].1)) else { return };
    let (spaced, mut general) = ([b"{ ", rest].concat(), pairs.clone());
    general[at].1 = Some(&spaced);
    assert_eq!(TraceHeaders::from_iter(general).read(), TraceHeaders::from_iter(pairs.clone()).read());
}

/// Whatever came in, the next hop writes faultless headers that keep the trace and its hops.
fn goes_on(stamp: &Stamp<'_>, context: &Context) {
    let Some(trace) = context.trace_id() else { return };
    let written = context.stamp(&hop(9), NonZeroU64::MAX);
    let (Reading::Stamp(next), faults) = collect(&written).read() else { panic!("the trace is lost") };
    assert_eq!((faults, trace, next.trace), (Faults::default(), stamp.trace, stamp.trace));
    let (last, kept) = next.hops.split_last().unwrap();
    assert_eq!((last, kept), (&hop(9), &stamp.hops[usize::from(stamp.hops.len() >= HOPS_KEPT)..]));
    assert_eq!(next.ids.map(|ids| (ids.index, ids.id)), Some((kept.len(), NonZeroU64::MAX)));
}

fn is_marked(stamp: &Stamp<'_>, headers: &TraceHeaders<'_>) {
    let Some(written) = headers.marker(&CONSUME) else { return };
    let (Reading::Marker(marker), _) = collect(&written).read() else { panic!("the marker is lost") };
    assert_eq!((marker.trace, &*marker.consumer), (stamp.trace, CONSUME.service));
    assert_eq!((marker.position, marker.group.as_deref()), (Some(CONSUME.position), CONSUME.group));
}
