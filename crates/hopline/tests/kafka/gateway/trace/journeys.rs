//! Services with and without the library, in one journey.

use hopline_isotope::Tracer;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::FutureRecord;
use testbed::{send, wait_for};

use super::*;

#[test]
fn a_service_that_forwards_headers_continues_a_librarys_trace() {
    let rig = Rig::start(View::Mirror, &[]);
    rig.init();
    let [placed, enriched, shipped] = [(); 3].map(|()| rig.topic(&[]));
    let clients = rig.gateway.kafka();
    let library = Tracer::builder("intake").pipeline("orders").build();
    let order = FutureRecord::to(&placed).key("order-1").payload("value");
    send(&clients.producer(&[("client.id", "other")]), library.stamp(order, &library.start()));
    for (service, from, to) in [("enrich", &placed, &enriched), ("ship", &enriched, &shipped)] {
        let id = [("client.id", service)];
        let input = read(clients, from, 1, &id).remove(0);
        let forwarded =
            headers(&input).fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value }));
        send(&clients.producer(&id), FutureRecord::to(to).key("order-1").payload("value").headers(forwarded));
    }
    let last = read(&rig.kafka, &shipped, 1, &[]).remove(0);
    assert_eq!(hops(&last), "intake enrich ship");
    assert_eq!(["left", "continued", "started"].map(|outcome| rig.records(outcome)), [1, 2, 0]);

    let route = format!("{placed} > enrich > {enriched} > ship > {shipped}");
    let hopline = hopline().with(&["-b", &rig.kafka.bootstrap, "--route", &route, "--marker-topic", &rig.marker_topic]);
    let records = hopline.rows(&["trace", "--key", "order-1"]).nested("records");
    records.are("service duplicate", &["intake false", "enrich false", "ship false"]);
    records.nested("steps").are("service state", &["enrich done", "ship done"]);
    wait_for("each step's wait", || {
        let steps = hopline.rows(&["trace", "--key", "order-1"]).nested("records").nested("steps");
        steps.0.iter().all(|step| step["waited_ms"].is_i64()).then_some(())
    });
}
