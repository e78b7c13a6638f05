//! The dashboard and the alert rules in `monitoring/`, against `promtool` and what the programs really serve.

mod names;
mod programs;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Http, output, workspace_dir};

use self::names::Scraped;
use self::programs::Programs;

const RULES: &str = "monitoring/prometheus-rules.yml";

fn path(relative: &str) -> PathBuf {
    workspace_dir().join(relative)
}

#[track_caller]
fn promtool(arguments: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let result = testbed::promtool().and_then(|mut promtool| output(arguments(&mut promtool)));
    result.unwrap_or_else(|error| panic!("{error:#}"))
}

fn dashboard() -> Value {
    serde_json::from_slice(&fs::read(path("monitoring/grafana-dashboard.json")).unwrap()).unwrap()
}

/// Each query of each panel, with its legend.
fn queries() -> Vec<(String, String)> {
    let (dashboard, text) = (dashboard(), |value: &Value| value.as_str().unwrap().to_owned());
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| (text(&target["expr"]), text(&target["legendFormat"]))).collect()
}

/// The text of each rule, from its name on.
fn rules() -> Vec<String> {
    fs::read_to_string(path(RULES)).unwrap().split("- alert: ").skip(1).map(str::to_owned).collect()
}

#[test]
fn promtool_accepts_each_programs_metrics_and_they_have_all_that_the_dashboard_and_the_rules_name() {
    let (programs, mut scraped, dir) = (Programs::at_work(), Scraped::default(), tempfile::tempdir().unwrap());
    for url in programs.metrics_urls() {
        Http::default().get(&url).has_status(200).says(&["\n# EOF\n"]);
        let plain = Http::default().request("GET", &url, &[("accept", "text/plain")], "").has_status(200);
        let file = dir.path().join("metrics");
        assert_eq!(plain.header("content-type"), Some("text/plain; version=0.0.4; charset=utf-8"));
        fs::write(&file, &plain.body).unwrap();
        promtool(|command| command.args(["check", "metrics"]).stdin(File::open(&file).unwrap()));

        let as_prometheus = [("accept", "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5")];
        let open = Http::default().request("GET", &url, &as_prometheus, "").has_status(200).says(&["\n# EOF\n"]);
        assert!(open.header("content-type").unwrap().starts_with("application/openmetrics-text;"));
        scraped.add(&open.body);
    }

    let panels = queries().into_iter().map(|(query, legend)| format!("{query} {legend}"));
    let variables = dashboard()["templating"]["list"].as_array().unwrap().clone();
    let variables = variables.iter().map(|variable| variable["query"].as_str().unwrap().to_owned());
    let missing = Vec::from_iter(panels.chain(variables).chain(rules()).flat_map(|text| scraped.missing(&text)));
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn every_query_of_the_dashboard_is_promql_and_follows_its_variables() {
    let recorded = queries().into_iter().enumerate().map(|(number, (query, _))| {
        let filters = query.matches(r#"{job=~"$job", instance=~"$instance""#).count();
        assert_eq!(query.matches("hopline_").count(), filters, "{query}");
        json!({ "record": format!("query_{number}"), "expr": query.replace("$__rate_interval", "1m") })
    });
    let (recorded, file) = (Vec::from_iter(recorded), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, json!({ "groups": [{ "name": "dashboard", "rules": recorded }] }).to_string()).unwrap();
    let answer = promtool(|command| command.args(["check", "rules"]).arg(file.path()));
    assert!(answer.contains(&format!(" {} rules found", recorded.len())), "{answer}");
}

#[test]
fn the_rules_fire_when_they_should_and_each_is_tested_explained_and_listed() {
    let cases = path("crates/hopline/tests/kafka/monitoring/cases.yml");
    let answer = promtool(|command| command.args(["check", "rules"]).arg(path(RULES)));
    assert!(answer.contains(&format!(" {} rules found", rules().len())), "{answer}");
    promtool(|command| command.args(["test", "rules"]).arg(&cases));

    let [cases, manual] = [cases, path("docs/monitoring.md")].map(|file| fs::read_to_string(file).unwrap());
    for rule in rules() {
        let name = rule.lines().next().unwrap();
        assert!(["severity: ", "summary: ", "action: "].iter().all(|part| rule.contains(part)), "{rule}");
        assert!(cases.contains(&format!("alertname=\"{name}\"")), "no case makes {name} fire");
        assert!(manual.contains(&format!("| `{name}` |")), "the manual lacks {name}");
    }
}
