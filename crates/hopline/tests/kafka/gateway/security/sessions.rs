//! What is served before a login, and logging in again. The broker's sessions last 5 seconds.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use hopline_wire::encode_request;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};
use testbed::raw::framed;
use testbed::secured::AWKWARD;
use testbed::{PATIENCE, java, now_ms, output};

use super::*;

fn plain_login(user: &str, password: &str) -> String {
    format!("\0{user}\0{password}")
}

#[track_caller]
fn check_closed(raw: Raw) {
    assert!(raw.is_closed_by(&encode_request(&MetadataRequest::default(), 8, 9, "raw").unwrap()));
}

#[test]
fn before_a_login_only_the_handshake_is_served() {
    let gateway = start(&[REPLAY]);
    let connect = || Raw::connect(gateway.kafka());
    let (silent, mut chatty) = (connect(), connect());
    let versions = chatty.call(&ApiVersionsRequest::default(), 0).api_keys;
    assert!([17, 36].iter().all(|key| versions.iter().any(|api| api.api_key == *key && api.min_version == 0)));

    check_closed(connect());
    let mut halfway = connect();
    halfway.call(&SaslHandshakeRequest::default().with_mechanism(text("PLAIN")), 1);
    check_closed(halfway);
    let mut hasty = connect();
    let request = SaslAuthenticateRequest::default().with_auth_bytes(plain_login(ADMIN.name, ADMIN.password).into());
    assert_eq!(error_name(hasty.call(&request, 1).error_code), "IllegalSaslState");
    check_closed(hasty);
    let mut wrong = connect();
    assert_eq!(error_name(log_in(&mut wrong, "PLAIN", "\0admin\0s3cr3t").error_code), "SaslAuthenticationFailed");
    check_closed(wrong);
    assert!(connect().is_closed_by(&(65_537_u32).to_be_bytes()));
    wait_for_log(&gateway, "the limit is 65536");

    assert!(silent.is_closed_by(&[]) && chatty.is_closed_by(&[]));
    wait_for_log(&gateway, "did not log in within 10s");
}

#[test]
fn the_oldest_handshake_is_followed_by_bare_messages() {
    let gateway = start(&[REPLAY]);
    let mut stream = TcpStream::connect(gateway.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut exchange = |frame: &[u8]| {
        let mut size = [0; 4];
        stream.write_all(frame).and_then(|()| stream.read_exact(&mut size)).unwrap();
        let mut answer = vec![0; u32::from_be_bytes(size) as usize];
        stream.read_exact(&mut answer).unwrap();
        answer
    };
    let hello = encode_request(&SaslHandshakeRequest::default().with_mechanism(text("PLAIN")), 0, 1, "old").unwrap();
    assert_eq!(exchange(&hello)[..6], [0, 0, 0, 1, 0, 0]);
    assert_eq!(exchange(&framed(plain_login(ADMIN.name, ADMIN.password).as_bytes())), b"");
    let nothing = MetadataRequest::default().with_topics(Some(Vec::new()));
    assert_eq!(exchange(&encode_request(&nothing, 8, 2, "old").unwrap())[..4], [0, 0, 0, 2]);
}

#[test]
fn a_session_ends_and_never_changes_hands() {
    let gateway = start(&[REPLAY]);
    let logged_in = |mechanism, message: &str| {
        let mut raw = Raw::connect(gateway.kafka());
        let answer = log_in(&mut raw, mechanism, message);
        assert_eq!((answer.error_code, answer.session_lifetime_ms), (0, 5000));
        raw
    };
    let passwords = [ADMIN, AWKWARD].map(|user| plain_login(user.name, user.password));
    let tokens = [ADMIN, AWKWARD].map(|user| bearer(&RIG.secured.token(user.name, 600)));
    let (idle, mut renewing, ended_ms) =
        (logged_in("PLAIN", &passwords[0]), logged_in("PLAIN", &passwords[0]), now_ms() + 5100);
    for (mechanism, [first, second]) in [("PLAIN", &passwords), ("OAUTHBEARER", &tokens)] {
        let mut raw = logged_in(mechanism, first);
        let said = log_in(&mut raw, mechanism, second).error_message;
        assert_eq!(said.as_deref(), Some("A connection cannot change its principal"));
        check_closed(raw);
    }
    wait_for("the sessions to end", || (now_ms() > ended_ms).then_some(()));
    check_closed(idle);
    wait_for_log(&gateway, "its session has ended");
    assert_eq!(log_in(&mut renewing, "PLAIN", &passwords[0]).error_code, 0);
    assert_eq!(renewing.metadata(&RIG.scope.name("placed"), false).error_code, 0);
}

#[test]
fn the_latest_token_serves_old_and_new_connections_to_the_broker() {
    let (gateway, topic) = (start(&[REPLAY]), RIG.secured.scope(&["orders"], 1).name("orders"));
    let [lasting, brief] = [600, 8].map(|seconds| bearer(&RIG.secured.token(ADMIN.name, seconds)));
    let (mut raw, expired_ms, mut written) = (Raw::connect(gateway.kafka()), now_ms() + 9000, 0);
    assert_eq!(log_in(&mut raw, "OAUTHBEARER", &brief).error_code, 0);
    while now_ms() < expired_ms {
        assert_eq!(raw.produce(&topic, None, plain(1)), written);
        written += 1;
        std::thread::sleep(Duration::from_millis(300));
        assert_eq!(log_in(&mut raw, "OAUTHBEARER", &lasting).error_code, 0);
    }
    assert_eq!(raw.produce(&topic, None, plain(1)), written);
    assert_eq!(raw.fetch(&topic, 0, false).high_watermark, written + 1);
}

#[test]
fn java_and_librdkafka_outlive_their_sessions_under_load() {
    let broker = format!("{{ mechanism = 'SCRAM-SHA-512', password = '{}' }}", ADMIN.password);
    let users = users_file(&format!("[admin]\npassword = 's3cr3t'\nbroker = {broker}"));
    let (replay, mapped) = (start(&[REPLAY, TLS]), start(&["identity = 'mapped'", EVERY_MECHANISM, TLS, &users]));
    let with_token = token(&RIG.secured.token(ADMIN.name, 600));
    let clients = [
        pointed_at(&replay, &password("PLAIN", ADMIN.name, ADMIN.password)),
        pointed_at(&replay, &with_token),
        pointed_at(&mapped, &password("SCRAM-SHA-256", ADMIN.name, "s3cr3t")),
        pointed_at(&mapped, &password("SCRAM-SHA-512", ADMIN.name, "s3cr3t")),
        pointed_at(&mapped, &with_token),
    ];
    let scope = RIG.secured.scope(&["java"], clients.len() as i32);
    let mut java = java().unwrap();
    java.arg(format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={}", with_token.rsplit('=').next().unwrap()))
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/gateway/security/Busy.java"))
        .arg(scope.name("java"))
        .args(clients.iter().map(|properties| RIG.secured.write("client.properties", properties)));
    let java = std::thread::spawn(move || output(&mut java).unwrap());
    let echo = RIG.secured.scope(&["echo"], 1).name("echo");
    let librdkafka = clients.each_ref().map(|properties| RIG.librdkafka(properties, &echo));
    while !java.is_finished() {
        librdkafka.iter().for_each(|client| client.check_echo());
    }
    let (told, mut closed) = (java.join().unwrap(), 0);
    for log in [replay.stderr(), mapped.stderr()] {
        RIG.check_no_secret(&log);
        // A client that is starved of CPU may be late. If none could log in again, each would be closed twice or more.
        let late = log.matches("did not log in again").count();
        // So may the broker, in answering a new connection.
        let starved = late + log.matches("accepted the connection but does not answer").count();
        assert!(late < 8 && log.matches("closed the connection").count() <= starved, "{log}");
        closed += starved;
    }
    // Only a closed connection may cause a retry.
    let expected = if closed == 0 { "in order, 0 retries\n" } else { "in order, " };
    assert_eq!(told.matches(expected).count(), clients.len(), "{told}");
}
