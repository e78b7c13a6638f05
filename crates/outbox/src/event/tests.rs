use hopline_wire::{Batch, BatchBuilder, HeaderList, Scratch};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Layout;

fn row(cells: &[(&str, Option<&str>)]) -> Row {
    Row::new(cells.iter().map(|(name, cell)| (*name, Kind::Text, cell.map(str::as_bytes))))
}

fn routed(options: &[(&str, &str)], route: &str, payload: Option<&str>) -> Result<Record, String> {
    let mut router = Router::default();
    options.iter().for_each(|(name, value)| router.set(name, value).unwrap());
    let cells = [("id", Some("1")), ("aggregatetype", Some(route)), ("aggregateid", Some("k")), ("payload", payload)];
    Decoder::new(Layout::Debezium, &router).row(row(&cells), None)?.record
}

#[test]
fn the_router_follows_debeziums_options() {
    let topic = |options: &[(&str, &str)], route| routed(options, route, None).map(|record| record.topic.to_string());
    assert_eq!(topic(&[], "Order").unwrap(), "outbox.event.Order");
    let own = [("route.topic.regex", "a|(.*)-v2"), ("transforms.x.route.topic.replacement", "$1_events")];
    assert_eq!([topic(&own, "order-v2").unwrap(), topic(&own, "ab").unwrap()], ["order_events", "ab"]);
    assert!(topic(&[], "two words").unwrap_err().contains("is no topic name"));

    let value = |options: &[(&str, &str)]| routed(options, "a", Some(" \n")).unwrap().value;
    assert_eq!((value(&[]), value(&[("route.tombstone.on.empty.payload", "TRUE")])), (Some(" \n".into()), None));

    let additional = ("table.fields.additional.placement", "type:header");
    assert_eq!(routed(&[additional], "a", None).unwrap_err(), "type");
    assert_eq!(routed(&[additional, ("table.field.additional.missing", "ignore")], "a", None).unwrap().headers, []);
}

#[test]
fn options_that_would_change_the_bytes_are_refused() {
    for (name, value, cause) in [
        ("table.expand.json.payload", "true", "not offered"),
        ("table.fields.additional.placement", "type:envelope", "not offered"),
        ("table.fields.additional.placement", "type", "write COLUMN:header"),
        ("table.op.invalid.behavior", "fatal", "must be warn or error"),
        ("route.topic.regex", "(", "no regular expression"),
    ] {
        assert!(Router::default().set(name, value).unwrap_err().to_string().contains(cause), "{name}");
    }
}

#[test]
fn a_message_has_the_layouts_columns_as_members() {
    let source = Source { number: 1, ..Source::default() };
    let record =
        |layout, json: &str, source| Decoder::new(layout, &Router::default()).message(json.as_bytes(), source).record;
    let json =
        r#"{"kafka_topic": "t", "kafka_value": null, "kafka_header_keys": ["a\""], "kafka_header_values": [null]}"#;
    let [first, again, next] =
        [source, source, Source { number: 2, ..source }].map(|at| record(Layout::Goharvest, json, at).unwrap());
    assert_eq!((&first.headers, &first.value), (&vec![("a\"".into(), None)], &None));
    assert!(first.id == again.id && first.id != next.id);
    assert!(
        record(Layout::Hopline, r#"{"topic": "t", "vaule": 1}"#, source).unwrap_err().contains("no member \"value\"")
    );
}

#[test]
fn a_numbered_event_keeps_its_trace_id_however_often_it_is_sent() {
    let trace_id = |table: &str, id, time, now_ms| {
        let names = ["kafka_key", "kafka_value", "kafka_header_keys", "kafka_header_values"].map(|name| (name, None));
        let cells = [&[("id", Some(id)), ("create_time", Some(time)), ("kafka_topic", Some("t"))], &names[..]].concat();
        let event = Decoder::new(Layout::Goharvest, &Router::default()).row(row(&cells), None).unwrap();
        let (stamper, mut list) =
            (Stamper { service: "s".into(), pipeline: "p".into(), table: table.into() }, HeaderList::default());
        stamper.headers(&event, event.record.as_ref().unwrap(), now_ms, &mut list);
        let (bytes, mut scratch) = (BatchBuilder::new(0).push_list(0, None, None, &list).build(), Scratch::new());
        let batch = Batch::parse(&bytes).unwrap();
        let record = batch.records(&mut scratch).unwrap().next().unwrap().unwrap();
        record.headers().find(|(name, _)| *name == b"x-isotope-trace-id").unwrap().1.unwrap().to_vec()
    };
    let (monday, tuesday) = ("2026-01-05 10:00:00+00", "2026-01-06 10:00:00+00");
    let first = trace_id("a", "1", monday, 1);
    assert_eq!(first, trace_id("a", "1", monday, 2));
    assert!(
        ![trace_id("a", "2", monday, 1), trace_id("b", "1", monday, 1), trace_id("a", "1", tuesday, 1)]
            .contains(&first)
    );
}

#[test]
fn times_are_read_with_or_without_a_zone() {
    let times = ["1970-01-01 00:00:01.5+00", "1970-01-01 00:00:01.500999", "1500", "infinity"];
    assert_eq!(times.map(text::epoch_ms), [Some(1500), Some(1500), Some(1500), None]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn arrays_and_json_strings_read_back(elements: Vec<Option<String>>, any: String) {
        prop_assert_eq!(text::array(&text::to_array(elements.iter().map(Option::as_ref))), Some(elements));
        prop_assert_eq!(serde_json::from_str::<String>(&text::json_string(&any)).unwrap(), any);
    }

    #[test]
    fn any_cell_makes_a_record_or_a_cause(cell in r#"[\[\]{}",=\\:a1é -]{0,12}"#) {
        for layout in [Layout::Hopline, Layout::Goharvest, Layout::Debezium] {
            let (router, names) = (Router::default(), Names::of(layout, &Router::default()));
            let is_topic = |name| names.topic.as_deref() == Some(name);
            let cells = names.required(&router).into_iter().map(|name| (name, Some(if is_topic(name) { "t" } else { &cell })));
            let event = Decoder::new(layout, &router).row(row(&Vec::from_iter(cells)), None).unwrap();
            match event.record {
                Ok(record) => prop_assert_eq!(record.value, Some(cell.clone().into())),
                Err(cause) => prop_assert!(cause.starts_with("it") || cause.starts_with("one of"), "{}", cause),
            }
        }
    }
}
