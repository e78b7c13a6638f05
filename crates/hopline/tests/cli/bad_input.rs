//! Mistakes on the command line, damaged files and wrong addresses.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use crate::{hopline, on_orders, orders_dir};

#[test]
fn a_bad_route_is_shown_with_a_pointer_to_the_mistake() {
    for (before, mistake, after) in [
        ("placed > ", ">", " enriched > ship"),
        ("placed > enrich", "[soon]", " > enriched > ship"),
        ("placed > enrich > ", "enr*ched", " > ship"),
    ] {
        let route = format!("{before}{mistake}{after}");
        let stderr = on_orders().run(&["report", "delivery", "--route", &route]).exits(2).stderr;
        let lines: Vec<_> = stderr.lines().collect();
        let pointer =
            lines.iter().position(|line| line.contains('^')).unwrap_or_else(|| panic!("no pointer: {stderr}"));
        let start = lines[pointer - 1].find(&route).unwrap_or_else(|| panic!("no route: {stderr}")) + before.len();
        assert!((start..start + mistake.len()).contains(&lines[pointer].find('^').unwrap()), "{stderr}");
    }
}

#[test]
fn an_unknown_topic_gets_a_suggestion() {
    let route = "placed > enrich > enrichd > ship";
    on_orders().run(&["report", "delivery", "--route", route]).exits(2).says(&["enrichd", "enriched"]);
}

#[test]
fn an_unknown_report_gets_a_suggestion() {
    on_orders().run(&["report", "stuk_trace"]).exits(2).says(&["stuk_trace", "did you mean stuck_trace"]);
}

#[test]
fn a_bad_value_is_named_with_its_flag() {
    for (flag, value) in [
        ("--deadline", "soon"),
        ("--from", "yesterday-ish"),
        ("--window", "0s"),
        ("--correlate", "colour"),
        ("--topics", "placed("),
        ("--memory", "lots"),
    ] {
        on_orders().run(&["report", "latency", flag, value]).exits(2).says(&[flag, value]);
    }
}

#[test]
fn a_folder_without_segments_is_named() {
    let dir = tempfile::tempdir().unwrap();
    for path in [dir.path().to_owned(), dir.path().join("absent")] {
        let path = path.to_str().unwrap();
        hopline().run(&["report", "latency", "--log-dir", path]).exits(2).says(&[path]);
    }
}

#[test]
fn a_corrupt_batch_in_a_file_is_named_and_the_rest_is_read() {
    let segment = "placed-1/00000000000000000000.log";
    let mut bytes = std::fs::read(orders_dir().join(segment)).unwrap();
    let batches: Vec<_> = hopline_wire::batches(&bytes).map(Result::unwrap).collect();
    let records: i64 = batches.iter().map(|batch| i64::from(batch.record_count())).sum();
    // `intake` sends a batch per record, so this is the last byte of offset 2.
    let position = batches[..3].iter().map(|batch| batch.size()).sum::<usize>() - 1;
    bytes[position] ^= 1;
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("placed-1")).unwrap();
    std::fs::write(dir.path().join(segment), bytes).unwrap();

    let answer = hopline()
        .with(&["--log-dir", dir.path().to_str().unwrap()])
        .run(&["report", "coverage", "--window", "all", "--format", "json"])
        .exits(2);
    let names_it = |line: &str| {
        line.contains("offset 2")
            && (line.contains("placed-1") || line.contains("placed") && line.contains("partition 1"))
    };
    assert!(answer.stderr.lines().any(names_it), "{}", answer.stderr);
    answer.rows().are("this_topic records", &[format!("placed {}", records - 1)]);
}

fn check_wrong_address(address: SocketAddr) {
    let start = Instant::now();
    let answer =
        hopline().run(&["report", "latency", "-b", &address.to_string()]).exits(2).says(&[&address.to_string()]);
    assert!(start.elapsed() < Duration::from_secs(10), "took {:?}", start.elapsed());
    assert_eq!(answer.stdout, "");
}

#[test]
fn a_closed_port_is_named_within_ten_seconds() {
    // The near end of a connection: nothing listens there, and nobody else can take the port meanwhile.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    check_wrong_address(stream.local_addr().unwrap());
}

#[test]
fn a_silent_server_is_named_within_ten_seconds() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    check_wrong_address(listener.local_addr().unwrap());
}

#[test]
fn a_web_server_is_named_within_ten_seconds() {
    use std::io::Write;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
        }
    });
    check_wrong_address(address);
}

#[test]
fn a_secret_that_strays_from_its_setting_is_not_quoted() {
    for command in ["doctor", "report", "trace"] {
        let answer = hopline().run(&[command, "-X", "sasl.password", "hunter2"]).exits(2).says(&["-X"]);
        assert!(!answer.stderr.contains("hunter2"), "{}", answer.stderr);
    }
}

#[test]
fn a_mistake_in_an_export_is_told_before_anything_starts_and_with_no_secret() {
    let serve = |variable: &str, flags: &[&str], texts: &[&str]| {
        let hopline = hopline().with_variable("OTEL_EXPORTER_OTLP_HEADERS", variable).with(flags);
        let answer = hopline.run(&["serve", "-b", "127.0.0.1:1", "--listen", "127.0.0.1:0"]).exits(2).says(texts);
        assert!(!answer.stderr.contains("s3cr3t"), "{}", answer.stderr);
    };
    serve("", &["--publish-reports", "avro"], &["pass --schema-registry"]);
    serve("", &["--publish-reports", "xml"], &["json, avro, protobuf"]);
    serve("", &["--publish-reports", "json", "--report-prefix", "mine_"], &["must begin with hopline_report_"]);
    serve("", &["--publish-reports", "json", "--report-prefix", "hopline_report_a b"], &["letters, digits"]);
    serve("", &["--report-prefix", "hopline_report_a_"], &["--publish-reports"]);
    serve("", &["--otlp", "me:s3cr3t@127.0.0.1:1"], &["--otlp: expected a URL"]);
    for list in ["s3cr3t", "a=1,Bearer s3cr3t=", "a=s3cr3t%0A"] {
        serve(list, &["--otlp", "http://127.0.0.1:1"], &["OTEL_EXPORTER_OTLP_HEADERS: "]);
    }
}
