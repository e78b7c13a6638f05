//! Logins to a scripted broker, for what a real one cannot be made to show: counts, order and ill-chosen words.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use hopline_wire::{RequestFrame, encode_response};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::X509;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::brokers::{Dialer, Steps, bootstrap};
use crate::doctor::{Status, examine};
use crate::{Brokers, Fault, Settings, Source};

const PLAIN: [&str; 4] =
    ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", "sasl.username=me", "sasl.password=s3cr3t"];

#[derive(Default)]
struct Gate {
    port: u16,
    session_ms: i64,
    /// Logins after this many are refused.
    admits: usize,
    connections: usize,
    logins: Vec<String>,
}

type Shared = Arc<Mutex<Gate>>;

async fn start(session_ms: i64, admits: usize) -> Shared {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let gate = Arc::new(Mutex::new(Gate { port, session_ms, admits, ..Gate::default() }));
    let shared = gate.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            shared.lock().unwrap().connections += 1;
            tokio::spawn(serve(stream, shared.clone()));
        }
    });
    gate
}

/// As Kafka does, it hangs up on a request that comes before a login, or in the middle of one.
async fn serve(mut stream: TcpStream, gate: Shared) -> Option<()> {
    let mut is_in = false;
    stream.set_nodelay(true).ok()?;
    loop {
        let mut frame = vec![0; stream.read_u32().await.ok()? as usize];
        stream.read_exact(&mut frame).await.ok()?;
        let answer = gate.lock().unwrap().answer(&RequestFrame::new(frame.into()).unwrap(), &mut is_in)?;
        stream.write_all(&answer).await.ok()?;
    }
}

fn reply<R: Request>(frame: &RequestFrame, handle: impl FnOnce(R) -> R::Response) -> Option<bytes::Bytes> {
    encode_response::<R>(&handle(frame.decode().unwrap().1), frame.version(), frame.correlation_id()).ok()
}

impl Gate {
    fn answer(&mut self, frame: &RequestFrame, is_in: &mut bool) -> Option<bytes::Bytes> {
        match ApiKey::try_from(frame.api_key()).unwrap() {
            ApiKey::ApiVersions => reply(frame, |_: ApiVersionsRequest| {
                let api =
                    |(key, max)| api_versions_response::ApiVersion::default().with_api_key(key).with_max_version(max);
                ApiVersionsResponse::default().with_api_keys([(3, 12), (17, 1), (36, 2)].map(api).into())
            }),
            ApiKey::SaslHandshake => reply(frame, |_: SaslHandshakeRequest| {
                *is_in = false;
                SaslHandshakeResponse::default()
            }),
            ApiKey::SaslAuthenticate => reply(frame, |request: SaslAuthenticateRequest| {
                let message = String::from_utf8(request.auth_bytes.into()).unwrap();
                self.logins.push(message.clone());
                *is_in = self.logins.len() <= self.admits;
                SaslAuthenticateResponse::default()
                    .with_session_lifetime_ms(self.session_ms)
                    .with_error_code(if *is_in { 0 } else { 58 })
                    .with_error_message(Some(format!("not {message}").into()))
            }),
            _ if !*is_in => None,
            _ => reply(frame, |_: MetadataRequest| {
                let broker = metadata_response::MetadataResponseBroker::default().with_host("127.0.0.1".into());
                MetadataResponse::default().with_brokers(vec![broker.with_port(self.port.into())])
            }),
        }
    }
}

fn settings(gate: &Shared, lines: &[&str]) -> Settings {
    let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
    Settings::load(Some(&format!("127.0.0.1:{}", gate.lock().unwrap().port)), None, &lines, std::iter::empty()).unwrap()
}

/// Settings for a token endpoint that answers once, and the request that it got.
async fn token_endpoint(gate: &Shared, status: u16, body: &'static str) -> (Settings, tokio::task::JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("sasl.oauthbearer.token.endpoint.url=http://{}/token", listener.local_addr().unwrap());
    let request = tokio::spawn(async move {
        let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"grant_type=client_credentials&scope=a+b") {
            request.push(stream.read_u8().await.unwrap());
        }
        let answer = format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(answer.as_bytes()).await.unwrap();
        String::from_utf8(request).unwrap()
    });
    let lines = [
        "security.protocol=SASL_PLAINTEXT",
        "sasl.mechanism=OAUTHBEARER",
        "sasl.oauthbearer.method=oidc",
        "sasl.oauthbearer.client.id=me",
        "sasl.oauthbearer.client.secret=s3cr3t",
        "sasl.oauthbearer.scope=a b",
        "sasl.oauthbearer.extensions=pool=p1",
        &url,
    ];
    (settings(gate, &lines), request)
}

#[tokio::test]
async fn a_busy_connection_logs_in_again_and_stays_open() {
    let gate = start(2200, usize::MAX).await;
    let source = Source::connect(&settings(&gate, &PLAIN)).await.unwrap();
    join_all((0..8).map(async |_| {
        while gate.lock().unwrap().logins.len() < 4 {
            source.topics().await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    }))
    .await;
    let gate = gate.lock().unwrap();
    assert_eq!((gate.connections, gate.logins[3].as_str()), (2, "\0me\0s3cr3t"));
}

#[tokio::test]
async fn a_login_that_stops_working_is_not_tried_for_every_request() {
    let gate = start(1, 3).await;
    let source = Source::connect(&settings(&gate, &PLAIN)).await.unwrap();
    gate.lock().unwrap().admits = 0;
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    for _ in 0..20 {
        let message = source.topics().await.unwrap_err().to_string();
        assert!(message.contains("refused the login") && !message.contains("s3cr3t"), "{message}");
    }
    assert!(gate.lock().unwrap().logins.len() <= 6);
}

#[tokio::test]
async fn all_connections_share_one_token() {
    let gate = start(0, usize::MAX).await;
    let (settings, request) = token_endpoint(&gate, 200, r#"{"access_token":"e30.eyJzdWIiOiJzdmMifQ."}"#).await;
    let examination = examine(&settings, &[]).await.unwrap();
    assert_eq!(examination.principal.as_deref(), Some("User:svc"));
    assert_eq!(gate.lock().unwrap().logins, ["n,,\u{1}auth=Bearer e30.eyJzdWIiOiJzdmMifQ.\u{1}pool=p1\u{1}\u{1}"; 2]);
    assert!(request.await.unwrap().contains("Basic bWU6czNjcjN0\r\n"));
}

#[tokio::test]
async fn a_failing_token_endpoint_is_quoted_without_the_secret() {
    let gate = start(0, usize::MAX).await;
    for (status, body, expected) in [
        (401, r#"{"error":"invalid_client","error_description":"not s3cr3t"}"#, "HTTP 401, invalid_client"),
        (302, "", "HTTP 302"),
        (200, "<html>s3cr3t", "no access_token"),
    ] {
        let (settings, _) = token_endpoint(&gate, status, body).await;
        let message = Source::connect(&settings).await.err().unwrap().to_string();
        assert!(message.contains(expected) && !message.contains("s3cr3t"), "{message}");
    }
}

fn oauth(gate: &Shared, url: &str, more: &[&str]) -> Settings {
    let url = format!("sasl.oauthbearer.token.endpoint.url={url}");
    settings(gate, &[&["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=OAUTHBEARER", &url], more].concat())
}

#[tokio::test]
async fn a_broker_is_not_given_up_on_for_want_of_a_token() {
    let (gate, file) = (start(0, usize::MAX).await, tempfile::NamedTempFile::new().unwrap());
    let settings = oauth(&gate, &format!("file://{}", file.path().display()), &[]);
    let dialer = Arc::new(Dialer::new(&settings).unwrap());
    std::fs::write(&file, "a").unwrap();
    let metadata = bootstrap(&dialer, &settings.bootstrap()[0], &mut Steps::new()).await.unwrap();
    let brokers = Brokers::new(dialer, &metadata);
    std::fs::write(&file, "").unwrap();
    assert!(matches!(brokers.reach_all().await[0].2, Err(Fault::Token(_))));
    std::fs::write(&file, "b").unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    brokers.reach_all().await.remove(0).2.unwrap();
}

#[tokio::test]
async fn an_untrusted_token_endpoint_gets_no_secret_and_names_the_setting_for_trust() {
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
    let key = PKey::private_key_from_pem(include_bytes!("../settings/fixtures/stores/client.key")).unwrap();
    let mut certificate = X509::builder().unwrap();
    certificate.set_version(2).unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    certificate.sign(&key, MessageDigest::sha256()).unwrap();
    acceptor.set_certificate(&certificate.build()).unwrap();
    acceptor.set_private_key(&key).unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/token", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || acceptor.build().accept(listener.accept().unwrap().0).is_err());
    let trust = "https.ca.location=src/settings/fixtures/stores/ca.pem";
    let client = ["sasl.oauthbearer.client.id=me", "sasl.oauthbearer.client.secret=s3cr3t", trust];
    let message = Source::connect(&oauth(&start(0, 0).await, &url, &client)).await.err().unwrap().to_string();
    assert!(message.contains("check https.ca.location"), "{message}");
    assert!(server.join().unwrap());
}

#[tokio::test]
async fn the_doctor_blames_the_step_that_failed() {
    for (admits, lines, expected, remedy) in [
        (2, &PLAIN[..], "lookup ok, connection ok, tls skipped, login ok, broker ok", ""),
        (
            0,
            &PLAIN,
            "lookup ok, connection ok, tls skipped, login failed, broker skipped, access skipped",
            "sasl.password",
        ),
        (1, &PLAIN, "lookup ok, connection ok, tls skipped, login ok, broker failed, access skipped", "sasl.password"),
        (
            0,
            &[],
            "lookup ok, connection ok, tls skipped, login failed, broker skipped, access skipped",
            "SASL_PLAINTEXT",
        ),
    ] {
        let findings = examine(&settings(&start(0, admits).await, lines), &[]).await.unwrap().findings;
        let rows: Vec<_> = findings.iter().map(|row| format!("{} {}", row.check.name(), row.status.name())).collect();
        assert_eq!(rows.join(", "), expected);
        for failure in findings.iter().filter(|row| row.status == Status::Failed) {
            assert!(failure.remedy.as_ref().unwrap().contains(remedy), "{failure:?}");
        }
    }
}
