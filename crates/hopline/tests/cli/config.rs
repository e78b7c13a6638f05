//! hopline.toml, as users save it.

use testbed::Answer;

use crate::{ORDERS_ROUTE, on_orders};

fn stuck_with_config(text: &str) -> Answer {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("hopline.toml");
    std::fs::write(&file, text).unwrap();
    on_orders().run(&["report", "stuck_trace", "--format", "json", "--config", file.to_str().unwrap()])
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let by_flag = on_orders().rows(&["report", "stuck_trace", "--route", ORDERS_ROUTE]);
    assert_ne!(by_flag.0.len(), 0);
    let clean = format!("# Orders\n\nroutes = [\n  \"{ORDERS_ROUTE}\",\n]\n");
    assert_eq!(stuck_with_config(&clean).exits(0).rows(), by_flag);
    assert_eq!(stuck_with_config(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))).exits(0).rows(), by_flag);
}

#[test]
fn a_misspelt_key_is_named_with_the_right_one() {
    stuck_with_config(&format!("rutes = [\"{ORDERS_ROUTE}\"]")).exits(2).says(&["hopline.toml", "rutes", "routes"]);
}

#[test]
fn a_syntax_error_is_named_by_file_and_line() {
    stuck_with_config("\nroutes = [placed]\n").exits(2).says(&["hopline.toml", "line 2"]);
}

#[test]
fn a_missing_file_is_named() {
    on_orders().run(&["report", "stuck_trace", "--config", "absent.toml"]).exits(2).says(&["absent.toml"]);
}

#[test]
fn a_secret_in_the_wrong_file_is_not_quoted() {
    for text in ["\r\nkey-secret = \"hunter2\"", "\u{feff}# é\nsasl.password=hunter2"] {
        assert!(!stuck_with_config(text).exits(2).says(&["hopline.toml line 2"]).stderr.contains("hunter2"));
    }
}
