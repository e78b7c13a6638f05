//! Connections that outlive the broker's sessions of 5 seconds, and tokens that last little longer.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use testbed::raw::{Raw, text};
use testbed::secured::{ADMIN, Listener};
use testbed::{Record, Serve, now_ms};

use super::rig::RIG;

const SESSION_MS: i64 = 5000;
const TOKEN_SECONDS: i64 = 8;
/// Three sessions, and two tokens.
const RUN_TIME: Duration = Duration::from_secs(17);

#[test]
fn serve_and_librdkafka_outlive_sessions_and_tokens() {
    assert_eq!(session_ms(), SESSION_MS);
    let secured = RIG.secured;
    let token_servers = [(); 2].map(|()| secured.token_server(TOKEN_SECONDS));
    let token_file = secured.write("token", secured.token(ADMIN.name, TOKEN_SECONDS));
    let [for_serve, for_librdkafka] = token_servers.each_ref().map(|tokens| {
        [
            RIG.fixture("java/plain-escaped"),
            RIG.fixture("java/scram-256"),
            RIG.fixture("java/scram-512-plaintext"),
            RIG.fixture("java/oauth-jaas").replace(&RIG.tokens.url, &tokens.url),
            RIG.fixture("java/token-file-plaintext").replace(&RIG.path("token"), &token_file),
        ]
    });
    std::thread::scope(|threads| {
        let (_running, ended) = channel::<()>();
        threads.spawn(move || {
            while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                let fresh = secured.write("token", secured.token(ADMIN.name, TOKEN_SECONDS));
                std::fs::rename(fresh, &token_file).unwrap();
            }
        });
        keep_busy(&for_serve, &for_librdkafka);
    });
    for tokens in token_servers {
        assert!((3..30).contains(&tokens.issued()), "{} tokens were issued", tokens.issued());
    }
}

fn keep_busy(for_serve: &[String], for_librdkafka: &[String]) {
    let scope = RIG.secured.scope(&["placed", "echo"], 1);
    let start = |properties| Serve::start(&RIG.hopline(properties).with(&["--topics", &scope.name("placed")]));
    let servers: Vec<_> = for_serve.iter().map(start).collect();
    let clients: Vec<_> = for_librdkafka.iter().map(|text| RIG.librdkafka(text, &scope.name("echo"))).collect();
    let intake = scope.service("intake");
    let (began, mut orders) = (Instant::now(), 0);
    loop {
        let is_last = began.elapsed() > RUN_TIME;
        intake.send(Record::order(orders, "placed", 0, now_ms()));
        orders += 1;
        let sent_ms = now_ms();
        clients.iter().for_each(|client| client.check_echo());
        for serve in &servers {
            let status = serve.wait_until_quiet_at(sent_ms);
            assert_eq!(status["coverage"]["problems"], serde_json::json!([]));
        }
        if is_last {
            break;
        }
    }
    for mut serve in servers {
        serve.report("topology").are("records", &[orders.to_string()]);
        let log = serve.stop().exits(0).stderr;
        RIG.check_no_secret(&log);
        assert!(!log.to_lowercase().contains("warn") && !log.to_lowercase().contains("error"), "{log}");
    }
}

/// What the broker grants.
fn session_ms() -> i64 {
    let mut kafka = RIG.secured.kafka().clone();
    kafka.bootstrap = RIG.secured.address(Listener::SaslPlaintext).to_owned();
    let mut raw = Raw::connect(&kafka);
    raw.call(&SaslHandshakeRequest::default().with_mechanism(text("PLAIN")), 1);
    let login = format!("\0{}\0{}", ADMIN.name, ADMIN.password);
    raw.call(&SaslAuthenticateRequest::default().with_auth_bytes(login.into()), 1).session_lifetime_ms
}
