//! Finds the metrics, labels and label values that a query names, and that no scrape has.

use std::collections::{BTreeMap, BTreeSet};

use hopline_journey::Reason;
use regex::Regex;

/// Prometheus adds them to every series.
const OF_TARGETS: [&str; 2] = ["job", "instance"];

/// The values of each label of each metric.
#[derive(Default)]
pub struct Scraped(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

/// The two groups of each match. One that took no part is empty.
fn pairs<'a>(pattern: &str, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let pattern = Regex::new(pattern).unwrap();
    let groups = pattern.captures_iter(text).map(|found| [1, 2].map(|at| found.get(at).map_or("", |one| one.as_str())));
    groups.map(Into::into).collect()
}

impl Scraped {
    pub fn add(&mut self, scrape: &str) {
        for (metric, labels) in pairs(r"(?m)^(\w+)(\{.*\})? ", scrape) {
            let known = self.0.entry(metric.to_owned()).or_default();
            for (label, value) in pairs(r#"(\w+)="([^"]*)""#, labels) {
                known.entry(label.to_owned()).or_default().insert(value.to_owned());
            }
            // A reason has a series only while something is stuck for it.
            if let Some(reasons) = known.get_mut("reason") {
                reasons
                    .extend([Reason::Lagging, Reason::NoConsumer, Reason::OpenTransaction].map(|one| one.to_string()));
            }
        }
    }

    /// `text` is a query with the templates that show its result: Grafana's legend, or an alert's annotations.
    pub fn missing(&self, text: &str) -> Vec<String> {
        let (mut missing, mut labels) = (Vec::new(), BTreeSet::from(OF_TARGETS));
        for (metric, matchers) in pairs(r"\b(hopline_\w+)(\{[^}]*\})?", text) {
            let Some(known) = self.0.get(metric) else {
                missing.push(metric.to_owned());
                continue;
            };
            labels.extend(known.keys().map(String::as_str));
            for (label, values) in pairs(r#"(\w+)\s*[=!][=~]?\s*"([^"]*)""#, matchers) {
                let has = |value: &str| known.get(label).is_some_and(|all| value.is_empty() || all.contains(value));
                let absent = values.split('|').filter(|value| !OF_TARGETS.contains(&label) && !has(value));
                missing.extend(absent.map(|value| format!("{metric} with {label}={value}")));
            }
        }

        let groupings = pairs(r"\b(by|on|without|ignoring) ?\(([^)]*)\)", text);
        let grouped = groupings.iter().flat_map(|(_, list)| list.split(',').map(str::trim));
        missing.extend(grouped.filter(|label| !labels.contains(label)).map(|label| format!("a grouping by {label}")));
        if let Some((_, kept)) = groupings.iter().find(|(word, _)| *word == "by") {
            labels.retain(|label| kept.split(',').any(|one| one.trim() == *label));
        }
        let shown = pairs(r"\{\{ ?(\$labels\.)?(\w+) ?\}\}", text).into_iter().map(|(_, label)| label);
        missing.extend(shown.filter(|label| !labels.contains(label)).map(|label| format!("{label} in the result")));
        missing
    }
}

#[test]
fn each_kind_of_slip_is_found() {
    let mut scraped = Scraped::default();
    scraped.add("# HELP hopline_b Has no series.\nhopline_a{kind=\"x\",topic=\"t\"} 1\n");
    assert!(scraped.missing(r#"sum by (job, kind) (hopline_a{job="j", kind="x"}) {{kind}}"#).is_empty());
    for (text, missing) in [
        ("hopline_b", "hopline_b"),
        (r#"hopline_a{sort!="x"}"#, "hopline_a with sort=x"),
        (r#"hopline_a{kind=~"x|y"}"#, "hopline_a with kind=y"),
        ("sum by (sort) (hopline_a)", "a grouping by sort"),
        ("hopline_a {{sort}}", "sort in the result"),
        ("sum by (kind) (hopline_a) {{ $labels.topic }}", "topic in the result"),
    ] {
        assert_eq!(scraped.missing(text), [missing]);
    }
}
