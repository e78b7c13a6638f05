//! A pipeline of two steps that takes orders in bulk, and keeps count.

use std::ops::Range;

use testbed::{Hopline, Record, Scope, Serve, Service};

use super::agreement::Reports;
use super::{DEADLINE, DEADLINE_MS, HOPLINE, half_an_hour_ago, settle};

pub const ROUTE: &str = "@placed > @enrich > @enriched > @ship";
pub const PARTITIONS: i32 = 2;

pub struct Flow {
    pub scope: Scope,
    pub intake: Service,
    pub enrich: Service,
    start_ms: i64,
    /// The numbers that orders have had so far.
    pub orders: usize,
    /// The committed orders, and those of them that `enrich` lost.
    pub placed: usize,
    pub dropped: usize,
}

impl Flow {
    pub fn new() -> Flow {
        Flow::on(Scope::new(&["placed", "enriched"], PARTITIONS))
    }

    pub fn on(scope: Scope) -> Flow {
        let (intake, enrich) = (scope.service("intake"), scope.service("enrich"));
        Flow { scope, intake, enrich, start_ms: half_an_hour_ago(), orders: 0, placed: 0, dropped: 0 }
    }

    pub fn hopline(&self) -> Hopline {
        self.scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--deadline", DEADLINE])
    }

    /// The next `count` orders, not yet sent. They take `partitions` in turn.
    pub fn draft(&mut self, count: usize, partitions: Range<i32>) -> Vec<Record> {
        let orders = (self.orders..self.orders + count).zip(partitions.cycle());
        self.orders += count;
        orders
            .map(|(order, partition)| Record::order(order, "placed", partition, self.start_ms + 50 * order as i64))
            .collect()
    }

    /// Takes `count` orders through both steps.
    pub fn pass(&mut self, count: usize) {
        let orders = self.draft(count, 0..PARTITIONS);
        self.forward(&self.intake.send_all(orders));
    }

    /// The same, but `enrich` loses one that has neighbours on its partition, which proves the loss.
    pub fn pass_but_one(&mut self, count: usize) {
        let orders = self.draft(count, 0..PARTITIONS);
        let mut inputs = self.intake.send_all(orders);
        inputs.remove(count / 2);
        self.forward(&inputs);
        self.placed += 1;
        self.dropped += 1;
    }

    /// Enriches and ships orders that are committed to `placed`.
    pub fn forward(&mut self, inputs: &[Record]) {
        let outputs = self.enrich.send_all(inputs.iter().map(|input| input.onto("enriched", 20 + input.offset % 7)));
        self.commit_past("enrich", inputs);
        self.commit_past("ship", &outputs);
        self.placed += inputs.len();
    }

    /// `records` are of one topic, and in order.
    pub fn commit_past(&self, group: &str, records: &[Record]) {
        let ends: std::collections::BTreeMap<_, _> =
            records.iter().map(|record| (record.partition, record.offset + 1)).collect();
        let topic = self.scope.name(&records[0].topic);
        let offsets: Vec<_> = ends.into_iter().map(|(partition, end)| (topic.as_str(), partition, end)).collect();
        self.scope.kafka.commit(&self.scope.name(group), &offsets);
    }

    /// Once it has settled, `serve` has each record once, and agrees with `report`.
    #[track_caller]
    pub fn check(&self, serve: &Serve) {
        settle(serve, DEADLINE_MS);
        let (placed, dropped, enriched) = (self.placed, self.dropped, self.placed - self.dropped);
        let counts = [format!("placed {placed} {placed}"), format!("enriched {enriched} {enriched}")];
        serve.report("coverage").are("this_topic records distinct_traces", &counts);
        let steps = [format!("enrich {placed} {dropped} {enriched} 0"), format!("ship {enriched} 0 {enriched} 0")];
        serve.report("delivery").are("service arrived dropped done duplicates", &steps);
        Reports::of(&self.hopline()).check(serve);
    }
}
