use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn text_of(character: impl Strategy<Value = char>) -> impl Strategy<Value = String> {
    vec(character, 0..20).prop_map(String::from_iter)
}

fn plain_name() -> impl Strategy<Value = String> {
    text_of(select(&['a', 'z', '.', '-', ' ', '}', ',', 'é', '\u{7f}'][..]))
}

fn chain(trace: [u8; 16], hops: &[(String, String, i64)]) -> Record {
    let mut context = Context::start(TraceId(trace), hops[0].2, &hops[0].0, &hops[0].1);
    let mut record = Record::default();
    for (hop_id, (service, topic, time_ms)) in (1..).zip(hops) {
        record = Record::sent(&context, service, topic, *time_ms, hop_id);
        context = record.context();
    }
    record
}

fn plain_record() -> impl Strategy<Value = Record> {
    let time_ms = (0..i64::pow(10, 18), 0..60u8).prop_map(|(time_ms, shift): (i64, u8)| time_ms >> shift);
    (any::<[u8; 16]>(), vec((plain_name(), plain_name(), time_ms), 1..4)).prop_map(|(trace, hops)| chain(trace, &hops))
}

/// Where, how many bytes to cut, and what to put there.
fn edit() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let byte = prop_oneof![select(&b"\"\\{}[],:;=-.e019 \n"[..]), any::<u8>()];
    (any::<Index>(), 0..3usize, vec(byte, 0..3))
}

fn edited(text: &str, (at, cut, put): (Index, usize, Vec<u8>)) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let at = at.index(bytes.len() + 1);
    bytes.splice(at..bytes.len().min(at + cut), put);
    bytes
}

/// Whether the fast path took it.
fn assert_paths_agree(json: &[u8]) -> bool {
    let mut stamp = Stamp::blank();
    let taken = document::canonical(json, &mut stamp).is_some();
    if taken {
        assert_eq!(lenient::parse(json), Ok(Some((stamp, Vec::new()))));
    }
    taken
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn the_fast_path_takes_what_we_write_and_agrees_with_serde_json(record in plain_record(), edits in vec(edit(), 20)) {
        let json = record.text("x-isotope");
        prop_assert!(assert_paths_agree(json.as_bytes()));
        for edit in edits {
            assert_paths_agree(&edited(json, edit));
        }
    }

    #[test]
    fn damage_to_one_header_never_loses_the_trace(record in plain_record(), name in select(&STAMP_HEADERS[..]), edit in edit()) {
        let damaged = record.clone().with(name, edited(record.text(name), edit));
        let stamp = damaged.stamp();
        prop_assert!(stamp.trace == record.stamp().trace || damaged.faults().contains(&Fault::Mismatch));
        if !damaged.context().is_none() {
            prop_assert_eq!(damaged.then(9).faults(), []);
        }
    }

    #[test]
    fn numbers_and_ids_read_as_the_standard_library_reads_them(number: i64, shift in 0..64u8, id: u128, edit in edit()) {
        let digits = edited(&(number >> shift).to_string(), edit.clone());
        let expected = str::from_utf8(&digits).ok().and_then(|text| text.trim().parse::<i64>().ok());
        prop_assert_eq!(text::number(&digits).ok(), expected);

        let digits = edited(&format!("{id:032X}"), edit);
        let expected = (digits.len() == 32 && digits.iter().all(u8::is_ascii_hexdigit))
            .then(|| u128::from_str_radix(str::from_utf8(&digits).unwrap(), 16).unwrap());
        prop_assert_eq!(TraceId::from_hex(&digits), expected.map(|id| TraceId(id.to_be_bytes())));
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn any_names_and_times_read_back(
        trace: [u8; 16],
        hops in vec((text_of(any::<char>()), text_of(any::<char>()), any::<i64>()), 1..40),
    ) {
        let record = chain(trace, &hops);
        let stamp = record.stamp();
        let read: Vec<_> = stamp.hops.iter().map(|hop| (hop.service.to_string(), hop.topic.to_string(), hop.time_ms)).collect();
        prop_assert_eq!(&read[..], &hops[hops.len().saturating_sub(HOPS_KEPT)..]);
        prop_assert_eq!((stamp.trace.0, stamp.hop_count, record.faults()), (trace, Some(hops.len() as u32), vec![]));

        let consume = consume(&hops[0].0, &hops[0].1);
        let marker = Record::of(record.headers().marker(&consume).unwrap());
        prop_assert!(marker.text("x-isotope-ext").bytes().all(|byte| byte.is_ascii_graphic()));
        let Reading::Marker(read) = marker.reading() else { panic!("not a marker") };
        prop_assert_eq!((read.position, read.group.as_deref()), (Some(consume.position), consume.group));
    }
}

#[test]
fn every_byte_in_every_place_of_a_hex_number_is_judged_rightly() {
    for (place, byte) in (0..8).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
        let mut digits = *b"00000000";
        digits[place] = byte;
        let expected = char::from(byte).to_digit(16).map(|digit| digit << (28 - 4 * place));
        assert_eq!(text::hex_u32(&digits), expected);
    }
}
