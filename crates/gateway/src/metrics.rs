//! What the gateway counts. Labels come from Kafka's list of APIs, never from a client.

use std::time::Instant;

use hopline_wire::Schema;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type ByApi<M> = Family<[(&'static str, &'static str); 1], M>;

pub struct Metrics {
    pub connections: Gauge,
    pub refusals: Counter,
    pub lookups: Counter,
    pub upstream_failures: Counter,
    requests: ByApi<Counter>,
    request_seconds: ByApi<Histogram>,
    upstream_requests: ByApi<Counter>,
}

/// Records a request's time when it is dropped.
pub struct Timer(Histogram, Instant);

impl Metrics {
    pub fn new(registry: &mut Registry) -> Metrics {
        fn add<M: prometheus_client::registry::Metric + Clone>(to: &mut Registry, name: &str, help: &str, new: M) -> M {
            to.register(name, help, new.clone());
            new
        }
        let seconds = ByApi::new_with_constructor(|| Histogram::new(exponential_buckets(0.00025, 4.0, 10)));
        Metrics {
            connections: add(registry, "connections", "Open connections of clients", Gauge::default()),
            refusals: add(registry, "refusals", "Connections that were closed for a fault", Counter::default()),
            lookups: add(registry, "lookups", "Look-ups of leaders, coordinators and brokers", Counter::default()),
            upstream_failures: add(registry, "upstream_failures", "Failures to reach a broker", Counter::default()),
            requests: add(registry, "requests", "Requests from clients", ByApi::default()),
            request_seconds: add(registry, "request_seconds", "Time until the answer, long polls included", seconds),
            upstream_requests: add(registry, "upstream_requests", "Requests to brokers", ByApi::default()),
        }
    }

    pub fn request(&self, key: i16) -> Timer {
        let label = label(key);
        self.requests.get_or_create(&label).inc();
        Timer(self.request_seconds.get_or_create(&label).clone(), Instant::now())
    }

    pub fn upstream_request(&self, key: i16) {
        self.upstream_requests.get_or_create(&label(key)).inc();
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.observe(self.1.elapsed().as_secs_f64());
    }
}

pub fn api_name(key: i16) -> &'static str {
    Schema::request(key).map_or("unknown", |schema| schema.name().trim_end_matches("Request"))
}

fn label(key: i16) -> [(&'static str, &'static str); 1] {
    [("api", api_name(key))]
}
