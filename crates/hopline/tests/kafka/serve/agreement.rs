//! Everything that `serve` tells of a quiet pipeline must follow from the rows of `hopline report`.

use std::collections::BTreeMap;

use serde_json::Value;
use testbed::{Hopline, REPORTS, Rows, Serve};

use super::{overview_steps, stuck_groups};

const DELIVERY: &str =
    "topic service next_topic arrived dead_lettered aborted dropped pending unproven done duplicates";

/// What `hopline report` says of a cluster.
pub struct Reports {
    by_minute: BTreeMap<&'static str, Rows>,
    delivery: Rows,
}

impl Reports {
    #[track_caller]
    pub fn of(hopline: &Hopline) -> Reports {
        let by_minute = REPORTS.map(|name| (name, timeless(hopline.rows(&["report", name])))).into();
        Reports { by_minute, delivery: hopline.report("delivery") }
    }

    /// `serve` judges its reports afresh, and keeps the rest up as records come. So each is checked on its own.
    #[track_caller]
    pub fn check(&self, serve: &Serve) {
        for (name, expected) in &self.by_minute {
            let served = timeless(serve.rows(&format!("/api/v1/reports/{name}?window=1m&format=json")));
            for (index, (served, expected)) in served.0.iter().zip(&expected.0).enumerate() {
                assert!(served == expected, "row {index} of {name}\n serve: {served}\nreport: {expected}");
            }
            assert_eq!(served.0.len(), expected.0.len(), "rows of {name}");
        }
        self.check_delivery_sums(serve);
        self.check_writes(serve);
        self.check_stuck(serve);
    }

    #[track_caller]
    fn check_delivery_sums(&self, serve: &Serve) {
        let mut steps = overview_steps(serve);
        steps.0.retain(|step| step["arrived"] != 0);
        check_delivery(&steps, DELIVERY, &self.delivery);

        let mut points = Vec::new();
        for series in Rows::of(&serve.json("/api/v1/series?from=-2h&window=1m")).0 {
            for mut point in Rows::of(&series["points"]).0 {
                for column in ["topic", "service", "next_topic"] {
                    point[column] = series[column].clone();
                }
                points.push(point);
            }
        }
        check_delivery(&Rows(points), &format!("window_start window_end {DELIVERY}"), &self.by_minute["delivery"]);
    }

    #[track_caller]
    fn check_writes(&self, serve: &Serve) {
        let mut writes = Rows::of(&serve.json("/api/v1/overview?from=-2h")["writes"]);
        writes.0.retain(|row| !row["service"].is_null());
        let records = |row: &Value| row["records"].as_u64().unwrap();
        writes.are("service topic records", &sums(&self.by_minute["topology"], "producer_service topic", records));
    }

    #[track_caller]
    fn check_stuck(&self, serve: &Serve) {
        let rows = &self.by_minute["stuck_trace"];
        let traces =
            sums(rows, "last_topic waiting_for next_topic reason", |row| u64::from(!row["trace_id"].is_null()));
        stuck_groups(serve).are("topic service next_topic reason traces", &traces);
        assert_eq!(serve.status()["stuck"], rows.0.iter().filter(|row| !row["trace_id"].is_null()).count());
    }
}

/// `columns` are equal. The percentiles of sums are within 1%, since sums keep no exact extremes.
#[track_caller]
fn check_delivery(summed: &Rows, columns: &str, reported: &Rows) {
    summed.are(columns, &reported.lines(columns));
    for expected in &reported.0 {
        let row = Rows(summed.0.iter().filter(|row| line(row, columns) == line(expected, columns)).cloned().collect());
        for column in ["p50_ms", "p99_ms"] {
            match expected[column].as_f64() {
                Some(ms) => row.is_near(column, ms as i64),
                None => row.are(column, &["-"]),
            }
        }
    }
}

fn line(row: &Value, columns: &str) -> String {
    Rows(vec![row.clone()]).lines(columns).remove(0)
}

/// Without the column that moves with the clock, and the count of unread topics, which moves as other tests run.
pub fn timeless(mut rows: Rows) -> Rows {
    for row in &mut rows.0 {
        row.as_object_mut().unwrap().remove("stuck_for_ms");
        if let Some(Value::String(detail)) = row.get_mut("detail")
            && let Some((before, rest)) = detail.split_once("went unread (")
        {
            *detail = format!("{before}went unread ({}", rest.trim_start_matches(char::is_numeric));
        }
    }
    rows
}

/// A line for each value of `columns`, ending with the sum of `amount` over its rows.
fn sums(rows: &Rows, columns: &str, amount: impl Fn(&Value) -> u64) -> Vec<String> {
    let mut sums: BTreeMap<String, u64> = BTreeMap::new();
    for row in &rows.0 {
        *sums.entry(line(row, columns)).or_default() += amount(row);
    }
    sums.iter().map(|(key, sum)| format!("{key} {sum}")).collect()
}
