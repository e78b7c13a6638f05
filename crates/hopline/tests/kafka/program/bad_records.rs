//! Records with bad headers, damaged bytes, or names that a terminal or a spreadsheet would act on.

use std::os::unix::fs::FileExt;

use testbed::{Hopline, Record, Scope};

use super::{HOPLINE, an_hour_ago, place};

type Spoil = fn(&mut Record);

fn set_header(record: &mut Record, name: &str, value: Option<&[u8]>) {
    record.headers.iter_mut().find(|(other, _)| other == name).unwrap().1 = value.map(<[u8]>::to_vec);
}

#[test]
fn bad_headers_are_counted_by_kind_and_stop_nothing() {
    let scope = Scope::new(&["placed"], 1);
    let intake = scope.service("intake");
    let faults: [(usize, Spoil); 6] = [
        (2, |record| set_header(record, "x-isotope", Some(b"{\"t\":"))),
        (1, |record| set_header(record, "x-isotope", Some(&[0xff, 0xfe, 0]))),
        (2, |record| set_header(record, "x-isotope", None)),
        (4, |record| record.headers.insert(0, ("x-isotope-trace-id".into(), Some(vec![b'0'; 32])))),
        (1, |record| set_header(record, "x-isotope", Some(&[b'['; 500_000]))),
        (5, |_| {}),
    ];
    for (times, spoil) in faults {
        for order in 0..times {
            let mut record = intake.stamp(Record::order(order, "placed", 0, an_hour_ago()));
            spoil(&mut record);
            intake.send_as_is(record);
        }
    }

    for hopline in [scope.on_brokers(HOPLINE), scope.on_files(HOPLINE)] {
        let hopline = hopline.with(&["--route", "@placed > @enrich", "--window", "all", "--format", "json"]);
        // The scalar headers still name every record's trace.
        for (report, column) in [("coverage", "distinct_traces"), ("latency", "sample_count"), ("delivery", "arrived")]
        {
            let answer = hopline.run(&["report", report]).exits(0);
            answer.rows().are(column, &["15"]);
            answer.says(&["bad headers: ", "3 malformed", "2 null", "4 repeated", "1 huge"]);
        }
    }
}

#[test]
fn a_corrupt_batch_on_the_brokers_is_named_and_is_no_drop() {
    let scope = Scope::new(&["placed", "enriched"], 2);
    let enrich = scope.service("enrich");
    for input in place(&scope.service("intake"), 0..5, 1, an_hour_ago()) {
        enrich.send(input.onto("enriched", 20));
    }
    scope.kafka.commit(&scope.name("enrich"), &[(&scope.name("placed"), 1, 5)]);
    // Brokers hand out what is on disk without checking it.
    for node in 1..=scope.kafka.brokers() {
        let path = scope.kafka.log_dir(node).join(scope.name("enriched-1/00000000000000000000.log"));
        let bytes = std::fs::read(&path).unwrap();
        let position = hopline_wire::batches(&bytes).take(3).map(|batch| batch.unwrap().size()).sum::<usize>() - 1;
        let file = std::fs::OpenOptions::new().write(true).open(&path).unwrap();
        file.write_all_at(&[!bytes[position]], position as u64).unwrap();
    }

    for hopline in [scope.on_brokers(HOPLINE), scope.on_files(HOPLINE)] {
        let hopline = hopline.with(&[
            "--route",
            "@placed > @enrich > @enriched > @ship",
            "--now",
            &testbed::now_ms().to_string(),
        ]);
        let answer = hopline.run(&["report", "delivery", "--window", "all", "--format", "json"]).exits(2);
        let names_it = |line: &str| {
            line.contains("offset 2")
                && (line.contains("enriched-1") || line.contains("enriched") && line.contains("partition 1"))
        };
        assert!(answer.stderr.lines().any(names_it), "{}", answer.stderr);
        answer.rows().only("service", "enrich").are("arrived dropped done", &["5 0 4"]);
    }
}

const KEYS: [&str; 9] = [
    "=HYPERLINK(\"x\",\"y\")",
    "+1+1",
    "-2+3",
    "@SUM(A1)",
    "\t=1",
    "\r=1",
    "\u{1b}[2Jwiped",
    "two\nlines",
    "bell\u{7}\u{9b}31m",
];
const SERVICE: &str = "in\u{1b}]0;title\u{7}\ntake";

/// One stuck order for each of [`KEYS`], from [`SERVICE`].
fn hostile_names() -> Hopline {
    let scope = Scope::new(&["placed"], 1);
    let intake = scope.service(SERVICE);
    for key in KEYS {
        intake.send(Record { key: key.into(), ..Record::order(0, "placed", 0, an_hour_ago()) });
    }
    scope.on_brokers(HOPLINE).with(&["--route", "@placed > @enrich"])
}

#[test]
fn tables_and_trees_escape_control_characters() {
    let hopline = hostile_names();
    for command in [&["report", "stuck_trace"][..], &["report", "topology"], &["trace", "--key", KEYS[6]], &["routes"]]
    {
        let answer = hopline.run(command).exits(0);
        for text in [&answer.stdout, &answer.stderr] {
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
            assert!(!text.contains("\ntake") && !text.contains("two\nlines"), "{text:?}");
        }
    }
    let table = hopline.run(&["report", "stuck_trace"]).stdout;
    assert!(table.contains("[2Jwiped") && table.contains(KEYS[0]), "{table}");
}

#[test]
fn csv_defuses_formulas_and_json_keeps_every_character() {
    let hopline = hostile_names();
    let mut keys = KEYS.map(String::from);
    keys.sort();
    let rows = hopline.rows(&["report", "stuck_trace"]);
    assert_eq!(rows.lines("key"), keys);
    assert_eq!(rows.lines("last_service"), [SERVICE; 9]);

    let text = hopline.run(&["report", "stuck_trace", "--format", "csv"]).exits(0).stdout;
    let mut csv = csv::Reader::from_reader(text.as_bytes());
    let column = csv.headers().unwrap().iter().position(|name| name == "key").unwrap();
    let cells: Vec<_> = csv.records().map(|row| row.unwrap()[column].to_owned()).collect();
    assert_eq!(cells.len(), KEYS.len());
    assert!(cells.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@', '\t', '\r'])), "{cells:?}");
    for formula in &KEYS[..4] {
        assert!(cells.iter().any(|cell| cell.ends_with(formula)), "{cells:?}");
    }
}
