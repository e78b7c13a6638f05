//! The alarm processor and its commands on real Kafka, and the alarms of `serve`.

mod alertmanager;
mod commands;
mod faults;
mod jaws;
mod serve;

use testbed::{Alarms, Hopline, Kafka, Rows, unique, wait_for};

const ACTIONS: &str = r#"
latching={"system": "RF", "priority": "P1_CRITICAL", "rationale": "It matters", "correctiveaction": "Call <b>someone</b>", "latchable": true}
plain={"system": "Vacuum", "priority": "P3_MINOR", "rationale": "r", "correctiveaction": "c"}
vital={"system": "RF", "priority": "P2_MAJOR", "rationale": "r", "correctiveaction": "c", "filterable": false, "ondelayseconds": 1}
"#;
const ALARMS: &str = r#"
Pump 1={"action": "latching", "location": ["Hall"], "source": {"Source": {}}}
Pump 2={"action": "latching", "location": ["Site"], "source": {"Source": {}}}
Valve={"action": "plain", "location": ["Hall"], "source": {"Source": {}}, "maskedby": "Pump 1"}
Oxygen={"action": "vital", "location": ["Hall"], "source": {"Source": {}}}
"#;

fn program() -> Hopline {
    Hopline::new(env!("CARGO_BIN_EXE_hopline"))
}

fn empty(kafka: &Kafka) -> Alarms {
    Alarms::new(&program(), kafka, &(unique("jaws") + "."))
}

/// With four alarms, and no processor yet.
fn stocked(alarms: Alarms) -> Alarms {
    alarms.run(&["init"]).exits(0);
    alarms.import("actions", ACTIONS).exits(0);
    alarms.import("alarms", ALARMS).exits(0);
    alarms
}

fn history(alarms: &Alarms, name: &str) -> Vec<String> {
    let rows = alarms.hopline.rows(&["alarms", "list", "--history", name]);
    rows.0.into_iter().flat_map(|row| Rows(vec![row]).lines("event state producer")).collect()
}
