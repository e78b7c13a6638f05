//! Keys that can be searched but not read.

use testbed::Hopline;

use crate::{ORDERS_ROUTE, on_orders};

const SECRET: &str = "0123456789abcdef";

fn with_file(flag: &str, text: &str) -> (Hopline, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    (on_orders().with(&["--route", ORDERS_ROUTE, flag, file.path().to_str().unwrap()]), file)
}

#[test]
fn a_secret_turns_keys_into_hashes_that_can_be_searched() {
    let (hopline, _file) = with_file("--key-secret-file", &format!("\u{feff}{SECRET} \r\n"));
    let stuck = hopline.rows(&["report", "stuck_trace"]);
    assert_eq!(stuck.lines("key_encoding"), ["hash"; 6]);
    let (by_variable, _file) = with_file("--config", "keys = \"Hash\"");
    assert_eq!(by_variable.with_variable("HOPLINE_KEY_SECRET", SECRET).rows(&["report", "stuck_trace"]), stuck);

    let journey = hopline.run(&["trace", "--key", "order-7"]).exits(0).stdout;
    let hash = stuck.lines("key").into_iter().find(|hash| journey.contains(hash)).expect(&journey);
    assert!(journey.contains("dropped") && !journey.contains("order-7"), "{journey}");
    assert_eq!(hopline.run(&["trace", "--key", &hash]).exits(0).stdout, journey);
    assert_eq!(hopline.run(&["trace", &hash, "--correlate", "key"]).exits(0).stdout, journey);
    assert!(hopline.run(&["routes"]).exits(0).stdout.contains("keys = \"hash\""));
}

#[test]
fn a_missing_or_weak_secret_shows_no_key() {
    let (hopline, _file) = with_file("--config", "keys = \"hash\"");
    assert_eq!(
        hopline.run(&["report", "stuck_trace"]).exits(2).says(&["needs a secret", "HOPLINE_KEY_SECRET"]).stdout,
        ""
    );
    for weak in ["", "hunter2"] {
        let answer = hopline.with_variable("HOPLINE_KEY_SECRET", weak).run(&["report", "stuck_trace"]);
        assert!(!answer.exits(2).says(&["HOPLINE_KEY_SECRET", "16 to"]).stderr.contains("hunter2"));
    }
}

#[test]
fn a_route_from_keys_to_other_ids_needs_them_shown_or_hashed() {
    let correlate = "[correlate]\nplaced = \"key\"\nenriched = \"header:order\"";
    let (hopline, _file) = with_file("--config", &format!("keys = \"off\"\n{correlate}"));
    hopline.run(&["report", "delivery"]).exits(2).says(&["keys on placed", "ids on enriched", "keys = \"hash\""]);
    hopline.with_variable("HOPLINE_KEY_SECRET", SECRET).run(&["report", "delivery"]).exits(0);
}
