//! Wrong addresses. Every port here is one that the test itself holds, on loopback.

use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use super::fake::{Fake, KAFKA_4, connect};
use super::log::Log;
use super::*;

/// Refuses connections for as long as it is kept.
fn closed_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// Answers one request with `bytes`, and hangs up.
async fn answering(bytes: &'static [u8]) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut request = vec![0; stream.read_u32().await.unwrap() as usize];
        stream.read_exact(&mut request).await.unwrap();
        stream.write_all(bytes).await.unwrap();
    });
    port
}

async fn assert_refusal(port: u16, expected: &str) {
    let address = format!("127.0.0.1:{port}");
    let message = connect(&address).await.err().unwrap().to_string();
    assert!(message.contains(&format!("{address} {expected}")), "{message}");
}

#[tokio::test]
async fn each_wrong_port_has_its_own_message() {
    let (_held, closed) = closed_port();
    assert_refusal(closed, "refused the connection").await;
    for (bytes, expected) in [
        (&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], "answered, but not as Kafka does"),
        (b"\0\0\0\x0a\0\0\0\0\0\0\xff\xff\xff\x07", "answered, but not as Kafka does"),
        (b"\x15\x03\x03\0\x02\x02\x50", "answered with TLS"),
        (b"", "closed the connection without an answer"),
    ] {
        assert_refusal(answering(bytes).await, expected).await;
    }
}

#[tokio::test]
async fn a_silent_port_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    assert_refusal(port, "accepted the connection but does not answer").await;
}

#[tokio::test]
async fn kafka_listeners_of_the_wrong_kind() {
    let controller = Fake::start(&[(1, 18)], vec![]).await;
    let port = controller.state().ports[0];
    assert_refusal(port, "is a Kafka controller").await;

    let ancient = Fake::start(&[(3, 2)], vec![]).await;
    let port = ancient.state().ports[0];
    assert_refusal(port, "is too old or too new").await;

    let sasl = Fake::start(KAFKA_4, vec![]).await;
    sasl.state().script = Some(|_, key| key == ApiKey::ApiVersions);
    let port = sasl.state().ports[0];
    assert_refusal(port, "is Kafka, but hung up on the first request").await;
}

#[tokio::test]
async fn one_good_address_among_bad_ones_is_enough() {
    let (fake, (_held, closed)) = (Fake::start(KAFKA_4, vec![Log::new("")]).await, closed_port());
    let list = format!("127.0.0.1:{closed},127.0.0.1:{}", fake.state().ports[1]);
    assert_eq!(connect(&list).await.unwrap().topics().await.unwrap().len(), 1);
}

#[tokio::test]
async fn advertised_addresses_that_lead_nowhere() {
    let (fake, (_held, closed)) = (Fake::start(KAFKA_4, vec![]).await, closed_port());
    let [port, _] = std::mem::replace(&mut fake.state().ports, [closed; 2]);
    assert_refusal(port, "answered, but no broker can be reached at the address that it advertises").await;
}

#[tokio::test]
async fn one_unreachable_broker_spoils_only_its_own_part() {
    let (fake, (_held, closed)) = (Fake::start(KAFKA_4, vec![Log::new("n1"); 2]).await, closed_port());
    fake.state().ports[1] = closed;
    let source = fake.source().await;
    let cause = format!("broker 1 cannot be reached at its advertised address: 127.0.0.1:{closed} refused");
    let groups = source.groups(&[]).await.unwrap();
    assert_start_with(&lines(&groups.problems), &[&format!("groups may be missing: {cause}")]);
    let seen = scan_all(&source).await;
    assert_eq!(seen.sketches, ["c"]);
    assert_start_with(&seen.problems, &[&format!("topic t1 partition 0: left out, because {cause}")]);
}
