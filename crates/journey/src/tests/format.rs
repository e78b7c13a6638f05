//! What each released format stored must open, whole, for good.

use std::fs;
use std::path::{Path, PathBuf};

use rand::prelude::*;

use super::feeds::{Fed, TRACEPARENT};
use super::order::tangle;
use super::rig::{KEEP_ALL, Rig};
use super::sim::{NOW, Sim};
use crate::live::{FORMAT, Key, Store, Table};
use crate::{Correlate, Report, Window};

/// In `tables.txt`, each line is a table's name, and a key and a value in hex.
fn fixture(format: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("formats/{format}/{name}"))
}

fn suggesting() -> Sim {
    let mut sim = Sim::default();
    sim.options.correlate = Some(Correlate::Key);
    sim
}

/// What the store holds, without the sentences for people, which may change.
fn contents(rig: &mut Rig) -> String {
    let view = rig.tracker().view();
    let status = view.status();
    let mut lines =
        vec![serde_json::json!([status.traces, status.stuck, status.routes, status.coverage.counts]).to_string()];
    lines.extend(view.overview(i64::MIN).unwrap().writes.iter().map(|writes| serde_json::json!(writes).to_string()));
    lines.extend(rig.rows(Report::Latency, Window::ALL).iter().map(|row| serde_json::json!(row).to_string()));
    lines.join("\n") + "\n"
}

#[test]
fn a_store_of_every_format_opens_whole_and_can_be_emptied() {
    for format in 1..=FORMAT {
        let sim = suggesting();
        let mut rig = Rig::new(&sim, KEEP_ALL);
        rig.tracker = None;
        fs::copy(fixture(format, "label.json"), rig.dir.path().join("journeys/label.json")).unwrap();
        let store = Store::open(&rig.dir.path().join("journeys/tables"), u64::MAX).unwrap();
        let mut batch = store.batch();
        for line in fs::read_to_string(fixture(format, "tables.txt")).unwrap().lines() {
            let [name, key, value] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (table, _) = Table::ALL.into_iter().find(|(_, known)| *known == name).unwrap();
            batch.put_bytes(table, &Key::new().bytes(&hex::decode(key).unwrap()), &hex::decode(value).unwrap());
        }
        batch.commit().unwrap();
        drop(store);
        rig.restart(&sim);
        assert_eq!(contents(&mut rig), fs::read_to_string(fixture(format, "contents.txt")).unwrap());
        let label = fs::read_to_string(rig.dir.path().join("journeys/label.json")).unwrap();
        assert!(label.contains(&format!("\"format\": {FORMAT},")), "{label}");

        // Its history is there to export, whether or not it was being exported.
        let mut fed = Fed::on(rig, &sim);
        fed.rig.look(&sim, NOW + 1, sim.groups.clone(), |span| span.end, |_| false);
        fed.drain(NOW + 1);
        assert_eq!(fed.published(Report::Latency), fed.reported(Report::Latency));
        assert!(!fed.published(Report::Latency).is_empty() && !fed.spans.is_empty());
        let is_linked = fed.spans.iter().flat_map(|span| &span.links).any(|link| link.relation == "traceparent");
        assert_eq!(is_linked, format >= 2);
        fed.restart_unfed(&sim);
        let mut rig = fed.rig;

        // Expiry finds each index entry by working it out again, so it leaves none only if keys are made as they were.
        rig.follow(&sim, i64::MAX / 2);
        assert_eq!(rig.tracker().live_bytes(), 0);
        rig.tracker = None;
        let snapshot = Store::open(&rig.dir.path().join("journeys/tables"), u64::MAX).unwrap().snapshot();
        let lasting = [Table::Names, Table::State, Table::Spans];
        for (table, name) in Table::ALL.into_iter().filter(|(table, _)| !lasting.contains(table)) {
            assert_eq!(snapshot.prefix(table, Key::new()).count(), 0, "{name}");
        }
    }
}

#[test]
#[ignore = "writes the fixture of a new format: run it once, after raising FORMAT"]
fn write_fixture() {
    let mut sim = tangle(&mut StdRng::seed_from_u64(5));
    sim.options = suggesting().options;
    sim[0].headers.push(("traceparent".into(), TRACEPARENT.into()));
    let mut fed = Fed::on(Rig::new(&sim, KEEP_ALL), &sim);
    [NOW - 62_000, NOW - 61_000].into_iter().for_each(|time| fed.rig.follow(&sim, time));
    // It has rows on their topics, changes that wait in the journal, and all of its spans still to send.
    while fed.write_rows(NOW - 61_000, true) {}
    fed.send_spans(0, NOW, true);
    fed.rig.follow(&sim, NOW);
    fed.restart_unfed(&sim);
    let mut rig = fed.rig;
    fs::create_dir(fixture(FORMAT, "")).expect("a released format's fixture never changes");
    fs::write(fixture(FORMAT, "contents.txt"), contents(&mut rig)).unwrap();
    rig.tracker = None;
    fs::copy(rig.dir.path().join("journeys/label.json"), fixture(FORMAT, "label.json")).unwrap();
    let snapshot = Store::open(&rig.dir.path().join("journeys/tables"), u64::MAX).unwrap().snapshot();
    let mut lines = String::new();
    for (table, name) in Table::ALL {
        let entries: Vec<_> = snapshot.prefix(table, Key::new()).map(Result::unwrap).collect();
        assert!(!entries.is_empty(), "the fixture must have an entry in {name}");
        lines
            .extend(entries.iter().map(|(key, value)| format!("{name},{},{}\n", hex::encode(key), hex::encode(value))));
    }
    fs::write(fixture(FORMAT, "tables.txt"), lines).unwrap();
}
