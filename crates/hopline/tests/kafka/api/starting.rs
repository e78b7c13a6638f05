//! What happens before `listening on`.

use std::net::TcpListener;

use testbed::{Hopline, Http, Serve};

use super::{HOPLINE, VIEWER, metrics_address};

/// A port that is taken, and that never answers.
fn silent_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[test]
fn bad_settings_are_refused_before_the_disk_or_kafka_is_touched() {
    let ((broker, bootstrap), (_held, busy)) = (silent_port(), silent_port());
    let hopline = Hopline::new(HOPLINE).with(&["-b", &bootstrap]);
    let place = Serve::new(&hopline);
    // The port is taken, so this could not be bound even if it were let through.
    let wildcard = busy.replace("127.0.0.1", "0.0.0.0");
    let with_token = |token| hopline.with_variable("HOPLINE_VIEWER_TOKEN", token);
    for (hopline, said) in [
        (hopline.with(&["--listen", &wildcard]), "--trusted-proxy, or pass --no-auth"),
        (hopline.with(&["--listen", &busy]), "in use; stop what has it, or choose another with --listen"),
        (hopline.with(&["--metrics-listen", &busy]), "choose another with --metrics-listen"),
        (hopline.with(&["--listen", "8642"]), "expected HOST:PORT"),
        (hopline.with(&["--public-url", "https://a.test/hopline"]), "take the path off"),
        (hopline.with(&["--trusted-proxy", "0.0.0.0/0"]), "the proxy's own addresses"),
        (hopline.with(&["--proxy-operator", "root"]), "--trusted-proxy"),
        (hopline.with(&["--viewer-token-file", VIEWER]), "cannot read the file of --viewer-token-file"),
        (hopline.with(&["--retention", "0s"]), "keep nothing"),
        (with_token(""), "in HOPLINE_VIEWER_TOKEN: a token is one line of 16"),
        (with_token(VIEWER).with(&["--no-auth"]), "drop one or the other"),
        (with_token(VIEWER).with_variable("HOPLINE_OPERATOR_TOKEN", VIEWER), "are the same"),
    ] {
        assert!(!place.attempt(&hopline).exits(2).says(&[said]).stderr.contains(VIEWER));
    }
    assert!(!place.data_dir().exists());
    broker.set_nonblocking(true).unwrap();
    assert_eq!(broker.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn while_it_connects_it_is_alive_but_not_ready_and_stops_cleanly() {
    let (_broker, bootstrap) = silent_port();
    let hopline = Hopline::new(HOPLINE).with(&["-b", &bootstrap, "--metrics-listen", "127.0.0.1:0"]);
    let mut serve = Serve::new(&hopline);
    serve.spawn(&hopline);
    let address = metrics_address(&serve);
    for (path, status) in [("/healthz", 200), ("/readyz", 503), ("/metrics", 503)] {
        Http::default().get(&format!("http://{address}{path}")).has_status(status);
    }
    assert!(!serve.stop().exits(0).stderr.contains("listening on"));
}
