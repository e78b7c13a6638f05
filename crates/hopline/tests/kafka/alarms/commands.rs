//! What an operator does from a shell.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use testbed::Daemon;

use super::*;

#[test]
fn an_operator_raises_acknowledges_shelves_and_filters_and_the_history_says_who() {
    let alarms = empty(&Kafka::shared());
    alarms.run(&["list"]).exits(2).says(&["run `hopline alarms init`"]);
    // One that is there is left as it is.
    alarms.kafka.create_topics(&[&alarms.topic("effective-alarms")], 3, &[("cleanup.policy", "compact")]);
    let alarms = stocked(alarms);
    assert_eq!(alarms.run(&["init"]).exits(0).stdout, "it is set up already\n");
    alarms.run(&["list"]).exits(0).says(&["no alarm processor is running"]);
    let (_processor, ok) =
        (alarms.processor().says("leading"), |arguments: &[&str]| alarms.run(arguments).exits(0).stdout);
    let mut following =
        Daemon::spawn(&alarms.hopline, &["alarms", "list", "--follow", "--format", "json"]).says("Valve");

    alarms.run(&["ack", "Pump 1", "Vavle"]).exits(2).says(&[r#"did you mean "Valve"?"#]);
    ok(&["raise", "Pump 1", "Valve", "Oxygen", "--sevr", "major", "--stat", "hihi"]);
    alarms.await_states(&["Oxygen Active", "Pump 1 ActiveLatched", "Valve NormalMasked"]);
    following.await_text(r#""name":"Oxygen","state":"NormalOnDelayed""#);
    following.stop().exits(0);
    let active = alarms.hopline.rows(&["alarms", "list", "--active"]);
    assert_eq!([&active.0[0]["name"], &active.0[1]["name"], &active.0[0]["note"]], ["Pump 1", "Oxygen", "MAJOR HIHI"]);

    ok(&["ack", "Pump 1"]);
    ok(&["shelve", "Pump 1", "--for", "1s"]);
    ok(&["shelve", "Oxygen", "--for", "1h", "--one-shot", "--comment", "=known"]);
    alarms.await_states(&["Oxygen NormalOneShotShelved", "Pump 1 ActiveLatched", "Valve NormalMasked"]);
    assert!(ok(&["list", "--suppressed", "oxy"]).contains("Shelved by "));
    ok(&["disable", "Pump 1"]);
    ok(&["clear", "Oxygen"]);
    alarms.await_states(&["Pump 1 NormalDisabled", "Valve Active"]);
    let expected = [
        "registered - hopline",
        "raised ActiveLatched hopline",
        "acknowledged Active hopline",
        "shelved NormalContinuousShelved hopline",
        "expired ActiveLatched -",
        "disabled NormalDisabled hopline",
    ];
    assert_eq!(history(&alarms, "Pump 1"), expected);
    assert_eq!(history(&alarms, "Valve").last().unwrap(), "followed Active -");
    ok(&["enable", "Pump 1"]);

    alarms.import("locations", "Site={\"parent\": null}\nHall={\"parent\": \"Site\"}").exits(0);
    alarms.run(&["filter", "down", "--location", "Hal"]).exits(2).says(&[r#"did you mean "Hall"?"#]);
    assert_eq!(ok(&["filter", "own", "--name", "Pump 2|Pump"]), "1 alarms filtered\n");
    let wide = "2 alarms filtered\n1 alarms left, since their class is not filterable\n1 alarms left in the filter that they have\n";
    assert_eq!(ok(&["filter", "down", "--location", "Site"]), wide);
    alarms.await_states(&["Pump 1 NormalFiltered", "Pump 2 NormalFiltered", "Valve NormalFiltered"]);
    assert_eq!(
        ok(&["filter", "down", "--system", "Vacuum", "--class", "plain"]),
        "1 alarms filtered\n1 alarms released\n"
    );
    assert_eq!(ok(&["filter", "down", "--remove"]) + &ok(&["filter"]), "1 alarms released\nown: 1 alarms\n");
    alarms.await_states(&["Pump 1 ActiveLatched", "Pump 2 NormalFiltered", "Valve NormalMasked"]);

    let before = alarms.kafka.watermarks(&alarms.topic("alarms"), 0);
    let wrong = format!("{ALARMS}Fan={{\"source\": {{\"Source\": {{}}}}, \"location\": \"Hall\"}}");
    alarms
        .import("alarms", &wrong)
        .exits(2)
        .says(&["alarms line 6: the field location must be an array", "nothing was written"]);
    assert_eq!(alarms.kafka.watermarks(&alarms.topic("alarms"), 0), before);
    ok(&["export", "--dir", &alarms.path("saved/alarms")]);
    assert!(ok(&["import", &alarms.path("saved/alarms")]).contains("3 actions, 4 alarms"));
}

/// A file's lines by key, without the members that are null.
fn content(files: impl IntoIterator<Item = std::path::PathBuf>) -> BTreeMap<String, Value> {
    let text = String::from_iter(files.into_iter().map(|file| std::fs::read_to_string(file).unwrap() + "\n"));
    let entry = |(key, value): (&str, &str)| {
        let mut value: Value = serde_json::from_str(value).unwrap();
        value.as_object_mut().unwrap().retain(|_, member| !member.is_null());
        (key.to_owned(), value)
    };
    text.lines().filter_map(|line| line.split_once('=')).map(entry).collect()
}

#[test]
#[ignore = "needs HOPLINE_INVENTORY, a folder of JAWS files"]
fn inventory_of_a_laboratory_imports_whole_and_exports_the_same() {
    let source = std::env::var("HOPLINE_INVENTORY").expect("HOPLINE_INVENTORY");
    let (alarms, given) = (empty(&Kafka::shared()), Path::new(&source));
    alarms.run(&["init"]).exits(0);
    alarms.run(&["import", &source]).exits(0);
    let instances = content(given.join("instances").read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let _processor = alarms.processor().says(&format!("leading, with {} alarms", instances.len()));

    alarms.run(&["export", "--dir", &alarms.path("out")]).exits(0);
    let exported = |kind: &str| content([alarms.dir.path().join("out").join(kind)]);
    assert!(exported("alarms") == instances && !instances.is_empty());
    for kind in ["systems", "locations", "actions", "overrides"] {
        assert_eq!(exported(kind), content([given.join(kind)]), "{kind}");
    }
    assert_eq!(alarms.hopline.rows(&["alarms", "list"]).0.len(), instances.len());
}
