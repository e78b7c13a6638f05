//! No broker takes part: the producers here have no address, so whatever they queue stays queued.

use std::time::{Duration, UNIX_EPOCH};

use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{BaseProducer, BaseRecord, FutureProducer, FutureRecord, Producer, PurgeConfig};
use rdkafka::{ClientConfig, Message, Timestamp};

use super::native;
use crate::format::{Fault, Reading, STAMP_HEADERS, Stamp};
use crate::{Context, Loss, Tracer};

type Record<'a> = FutureRecord<'a, (), [u8]>;

fn consumed(record: Record<'_>) -> OwnedMessage {
    OwnedMessage::new(None, None, record.topic.to_owned(), Timestamp::NotAvailable, 0, 0, record.headers)
}

fn placed() -> OwnedMessage {
    consumed(Tracer::new("intake", "orders").stamp(Record::to("placed"), &Context::none()))
}

fn reading(message: &OwnedMessage) -> Reading<'_> {
    native::trace_headers(message.headers().map(OwnedHeaders::as_borrowed)).read().0
}

#[track_caller]
fn stamp(message: &OwnedMessage) -> Stamp<'_> {
    match reading(message) {
        Reading::Stamp(stamp) => stamp,
        other => panic!("not a stamp: {other:?}"),
    }
}

fn header<'a>(key: &'a str, value: Option<&'a str>) -> Header<'a, &'a str> {
    Header { key, value }
}

#[test]
fn tracers_and_contexts_can_cross_threads() {
    let (tracer, input) = (Tracer::new("enrich", ""), placed());
    let context = tracer.adopt(&input);
    let output = std::thread::spawn(move || consumed(tracer.stamp(Record::to("next"), &context))).join().unwrap();
    assert_eq!(stamp(&output).ids.unwrap().parent, Some(stamp(&input).ids.unwrap().id));
}

#[test]
fn a_send_continues_its_context_else_its_own_headers_else_starts() {
    let tracer = Tracer::new("enrich", " ");
    let (given, forwarded) = (placed(), placed());
    let forwarding = || Record::to("next").headers(forwarded.headers().unwrap().clone());

    let output = consumed(tracer.stamp(forwarding(), &tracer.adopt(&given)));
    assert_eq!((stamp(&output).trace, stamp(&output).hop_count), (stamp(&given).trace, Some(2)));
    let output = consumed(tracer.stamp(forwarding(), &Context::none()));
    assert_eq!((stamp(&output).trace, stamp(&output).hop_count), (stamp(&forwarded).trace, Some(2)));
    assert_eq!(stamp(&output).pipeline.unwrap(), "orders");
    let output = consumed(tracer.stamp(Record::to("next"), &Context::none()));
    assert_eq!((stamp(&output).pipeline.unwrap(), stamp(&output).hop_count), ("unknown".into(), Some(1)));
}

#[test]
fn the_applications_headers_stay_as_they_are_and_bad_trace_headers_go() {
    let mut headers = OwnedHeaders::new()
        .insert(header("a", Some("1")))
        .insert(header("x-isotope", Some("{")))
        .insert(header("a", None))
        .insert(header("x-isotope-pipeline", None))
        .insert(header("x-isotope", Some("{")))
        .insert(header("x-isotope-mine", Some("")));
    native::insert_raw(&mut headers, b"\xff\xfe");

    let tracer = Tracer::new("enrich", "orders");
    let context = tracer.adopt(&consumed(Record::to("placed").headers(headers.clone())));
    assert!(context.is_none());
    assert_eq!(Fault::ALL.map(|kind| tracer.bad_headers(kind)), [1, 1, 1, 0, 0, 0]);

    let record = tracer.stamp(BaseRecord::<(), ()>::to("next").headers(headers), &context);
    let pairs: Vec<_> = native::pairs(record.headers.as_ref().map(OwnedHeaders::as_borrowed)).collect();
    let own: [(&[u8], Option<&[u8]>); 4] =
        [(b"a", Some(b"1")), (b"a", None), (b"x-isotope-mine", Some(b"")), (b"\xff\xfe", None)];
    assert_eq!(pairs[..4], own);
    assert!(pairs[4..].iter().map(|pair| pair.0).eq(STAMP_HEADERS.map(str::as_bytes)));
}

#[test]
fn sampling_is_decided_at_the_origin_alone() {
    let (all, none) = (Tracer::new("all", "p"), Tracer::builder("none").sample_rate(0.0).build());
    let unsampled = consumed(none.stamp(Record::to("placed"), &Context::none()));
    let forwarding = Record::to("next").headers(placed().headers().unwrap().clone());
    let next = consumed(all.stamp(forwarding, &all.adopt(&unsampled)));
    assert_eq!(reading(&next), Reading::NotSampled);
    assert_eq!(native::pairs(next.headers().map(OwnedHeaders::as_borrowed)).count(), 1);

    let kept = consumed(none.stamp(Record::to("next"), &none.adopt(&placed())));
    assert_eq!(stamp(&kept).hop_count, Some(2));
}

#[test]
fn the_caller_may_choose_the_origin_time_and_a_long_name_is_cut() {
    let tracer = Tracer::new(&"€".repeat(400), "orders");
    let context = tracer.start_at(UNIX_EPOCH + Duration::from_millis(0x0123_4567_89ab));
    let output = consumed(tracer.stamp(Record::to("placed"), &context));
    assert_eq!(stamp(&output).origin_ms, Some(0x0123_4567_89ab));
    assert!(context.trace_id().unwrap().to_string().starts_with("0123456789ab7"));
    assert_eq!(stamp(&output).service.unwrap(), "€".repeat(341));
}

#[test]
fn a_stamp_never_makes_a_record_too_large_to_send() {
    let producer: FutureProducer = ClientConfig::new().set("message.max.bytes", "5000").create().unwrap();
    let tracer = Tracer::builder("batch").max_record_bytes(5000).build();
    let context: Context = (0..21).map(|_| tracer.adopt(&placed())).collect();
    let mut outcomes = Vec::new();
    for size in (2000..5000).step_by(7) {
        let payload = vec![0; size];
        if producer.send_result(Record::to("t").payload(&payload)).is_err() {
            continue;
        }
        let record = tracer.stamp(Record::to("t").payload(&payload), &context);
        outcomes.push(match native::trace_headers(record.headers.as_ref().map(OwnedHeaders::as_borrowed)).read().0 {
            Reading::Stamp(stamp) => Some((stamp.links.len(), stamp.links_omitted)),
            _ => None,
        });
        assert!(producer.send_result(record).is_ok(), "{size} bytes");
    }
    let unstamped = outcomes.iter().filter(|outcome| outcome.is_none()).count();
    assert_eq!(tracer.lost(Loss::StampTooLarge), unstamped as u64);
    outcomes.dedup();
    assert_eq!(outcomes, [Some((20, 0)), Some((0, 20)), None]);
}

#[test]
fn a_record_over_the_limit_goes_unstamped_until_the_limit_is_raised() {
    let producer: FutureProducer = ClientConfig::new().set("message.max.bytes", "1000200").create().unwrap();
    let (tracer, payload) = (Tracer::new("intake", "orders"), vec![0; 1_000_100]);
    let record = tracer.stamp(Record::to("t").payload(&payload), &Context::none());
    assert!(record.headers.is_none() && producer.send_result(record).is_ok());
    assert_eq!(tracer.lost(Loss::StampTooLarge), 1);

    let raised = Tracer::builder("intake").max_record_bytes(2_000_000).build();
    assert!(raised.stamp(Record::to("t").payload(&payload), &Context::none()).headers.is_some());
}

#[test]
fn markers_stay_out_of_a_gapless_producer() {
    for (gapless, skipped) in [("true", 1), ("false", 0)] {
        let mut config = ClientConfig::new();
        config.set("enable.idempotence", "true").set("enable.gapless.guarantee", gapless);
        let (producer, tracer): (FutureProducer, _) = (config.create().unwrap(), Tracer::new("ship", "orders"));
        assert!(!tracer.record_consume(&placed(), &producer).is_none());
        assert_eq!(tracer.lost(Loss::MarkerGapless), skipped);
    }
}

#[test]
fn markers_leave_three_quarters_of_the_queue_to_the_application() {
    let producer: BaseProducer = ClientConfig::new().set("queue.buffering.max.messages", "40").create().unwrap();
    let (tracer, input) = (Tracer::new("ship", "orders"), placed());
    for _ in 0..100 {
        assert_eq!(tracer.record_consume(&input, &producer).trace_id(), Some(stamp(&input).trace));
    }
    // An event that waits to be polled takes a place too.
    assert!((90..=91).contains(&tracer.lost(Loss::MarkerQueueFull)));
    assert!((0..30).all(|_| producer.send(BaseRecord::<(), ()>::to("own")).is_ok()));
}

#[test]
fn failed_markers_are_counted_and_pause_later_ones() {
    let (tracer, input) = (Tracer::new("ship", "orders"), placed());
    let producer: BaseProducer<Tracer> = ClientConfig::new().create_with_context(tracer.clone()).unwrap();
    for _ in 0..3 {
        tracer.record_consume(&input, &producer);
    }
    producer.send(BaseRecord::<(), ()>::to("own")).unwrap();
    producer.purge(PurgeConfig::default().queue());
    producer.flush(Duration::from_secs(60)).unwrap();
    assert_eq!(tracer.lost(Loss::MarkerFailed), 3);

    // A slow machine may outlast the pause, and then one probe goes.
    tracer.record_consume(&input, &producer);
    tracer.record_consume(&input, &producer);
    assert!(tracer.lost(Loss::MarkerPaused) >= 1);
}

#[test]
fn a_tracer_may_be_dropped_before_its_markers_settle() {
    let producer: FutureProducer = ClientConfig::new().create().unwrap();
    let tracer = Tracer::new("ship", "orders");
    tracer.record_consume(&placed(), &producer);
    let shared = std::sync::Arc::downgrade(&tracer.0);
    drop(tracer);
    assert!(shared.upgrade().is_some(), "no receipt waits for the marker");
    drop(producer);
    assert!(shared.upgrade().is_none(), "the receipt leaked");
}

#[cfg(feature = "metrics")]
mod metrics {
    use prometheus_client::encoding::text::encode;
    use prometheus_client::registry::Registry;

    use super::*;
    use crate::Metrics;

    fn measured() -> (Tracer, Registry) {
        let mut registry = Registry::default();
        (Tracer::builder("enrich").metrics(&Metrics::register(&mut registry)).build(), registry)
    }

    fn scrape(registry: &Registry, prefix: &str) -> Vec<(String, f64)> {
        let mut text = String::new();
        encode(&mut text, registry).unwrap();
        let samples = text.lines().filter(|line| line.starts_with(prefix)).map(|line| line.rsplit_once(' ').unwrap());
        samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
    }

    #[test]
    fn the_series_have_the_java_librarys_names_and_labels() {
        let (tracer, registry) = measured();
        let intake = Tracer::new("in\"take", "orders");
        let hour_ago = intake.start_at(std::time::SystemTime::now() - Duration::from_secs(3600));
        let input = consumed(intake.stamp(Record::to("placed"), &hour_ago)).set_topic("mirror".to_owned());
        let producer: BaseProducer = ClientConfig::new().create().unwrap();
        let context = tracer.record_consume(&input, &producer);
        for _ in 0..2 {
            let _ = tracer.stamp(Record::to("enriched"), &context);
        }

        let origin = r#"pipeline="orders",origin_service="in\"take""#;
        let mut expected = Vec::new();
        for (name, labels, count) in [
            ("hop_latency", r#"this_service="enrich",this_topic="enriched""#, 2),
            ("consume_latency", r#"consumer_service="enrich",this_topic="placed""#, 1),
            ("consume_age", r#"consumer_service="enrich",this_topic="mirror""#, 1),
        ] {
            let parts = [("count", count), ("sum", count), ("max", 1)];
            expected.extend(
                parts.map(|(part, value)| (format!("isotope_{name}_seconds_{part}{{{origin},{labels}}}"), value)),
            );
        }
        expected.extend([
            (r#"isotope_hop_records_total{pipeline="orders",this_topic="enriched",hop_count="2"}"#.to_owned(), 2),
            (
                r#"isotope_consume_records_total{pipeline="orders",this_topic="placed",consumer_service="enrich"}"#
                    .to_owned(),
                1,
            ),
        ]);
        let in_hours = |(series, value): (String, f64)| {
            let is_time = series.contains("_sum{") || series.contains("_max{");
            (series, if is_time { value / 3600.0 } else { value } as u64)
        };
        assert_eq!(scrape(&registry, "isotope_").into_iter().map(in_hours).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn label_sets_are_capped_and_no_record_goes_uncounted() {
        let (tracer, registry) = measured();
        let context = tracer.start();
        for topic in 0..2050 {
            let _ = tracer.stamp(Record::to(&topic.to_string()), &context);
        }
        let series = scrape(&registry, "isotope_hop_records_total");
        let overflow = r#"isotope_hop_records_total{pipeline="_other",this_topic="_other",hop_count="_other"}"#;
        assert_eq!((series.len(), &series[0]), (2001, &(overflow.to_owned(), 50.0)));
    }

    #[test]
    fn losses_and_bad_headers_are_exported() {
        let (tracer, registry) = measured();
        tracer.adopt(&consumed(Record::to("placed").headers(OwnedHeaders::new().insert(header("x-isotope", None)))));
        let _ = tracer.stamp(Record::to("next").payload(&vec![0; 999_900]), &Context::none());
        let mut series = scrape(&registry, "hopline_");
        series.retain(|(_, count)| *count > 0.0);
        let expected = [
            r#"hopline_isotope_lost_total{reason="stamp-too-large"}"#,
            r#"hopline_isotope_bad_headers_total{kind="null"}"#,
        ];
        assert_eq!(series, expected.map(|name| (name.to_owned(), 1.0)));
    }
}
