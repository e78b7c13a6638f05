//! `hopline trace --server`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use testbed::{Answer, Hopline, Record, Serve, now_ms, wait_for};
use tokio::net::TcpSocket;

use super::{HOPLINE, OPERATOR, Orders, VIEWER, idle};

#[test]
fn a_server_gives_the_answer_that_the_brokers_give() {
    let orders = Orders::new();
    let binary = Record { key: vec![0, 0xff, b'&'], ..Record::order(9, "enriched", 0, now_ms() - 1000) };
    orders.scope.service("legacy").send_as_is(binary);
    let serve = orders.serve();
    let remote = Hopline::new(HOPLINE).prefixed(&orders.scope.name("")).with(&["--server", &serve.url("/")]);
    // Loopback is never reached through a proxy, which here is a port that would not answer.
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let remote = remote.with_variable("ALL_PROXY", &format!("http://{}", proxy.local_addr().unwrap()));

    let id = orders.placed[0].trace_id().unwrap();
    for wanted in [&[&*id][..], &["--key", "order-1"], &["--key-hex", "00ff26"]] {
        for format in ["table", "json", "csv"] {
            let arguments = [&["trace", "--format", format], wanted].concat();
            let (direct, served) = (orders.hopline.run(&arguments).exits(0), remote.run(&arguments).exits(0));
            assert!(served.stdout.contains("enriched"), "{served:?}");
            assert_eq!((&served.stdout, timeless(&served)), (&direct.stdout, timeless(&direct)));
        }
    }
    assert!(remote.run(&["trace", "--key", "order-4"]).exits(0).stdout.contains("lagging"));
    remote.run(&["trace", "a&b=c #"]).exits(0).says(&["nothing found", "in place of --server"]);
}

fn timeless(answer: &Answer) -> Vec<&str> {
    answer.stderr.lines().filter(|line| !line.starts_with("time range")).collect()
}

#[test]
fn the_token_comes_from_a_variable() {
    let serve = Serve::start(&idle().with_variable("HOPLINE_VIEWER_TOKEN", VIEWER));
    let remote = Hopline::new(HOPLINE).with(&["--server", &serve.url("")]);
    let with_token = |token: &str| remote.with_variable("HOPLINE_TOKEN", token).run(&["trace", "a"]);
    remote.run(&["trace", "a"]).exits(2).says(&["needs a token; put it in HOPLINE_TOKEN"]);
    assert!(!with_token(OPERATOR).exits(2).says(&["refused the token"]).stderr.contains(OPERATOR));
    with_token("two\nlines").exits(2).says(&["in HOPLINE_TOKEN: a token is one line"]);
    wait_for("the first read", || {
        (with_token(&format!("{VIEWER}\n")).says(&["nothing found"]).code == 0).then_some(())
    });
}

#[test]
fn a_wrong_address_or_another_program_is_named() {
    let trace = |url: &str| Hopline::new(HOPLINE).run(&["trace", "a", "--server", url]).exits(2);
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap();
    trace(&format!("http://{address}")).says(&["no answer from", "refused", "check --server"]);
    trace(&address.to_string()).says(&["expected a URL such as http://"]);
    for (answer, said) in [
        ("HTTP/1.0 200 OK\r\n\r\n<html>", "does not answer as this version of hopline does (HTTP 200)"),
        ("HTTP/1.0 200 OK\r\n\r\n{}", "does not answer as"),
        ("HTTP/1.0 404 Not Found\r\n\r\n", "(HTTP 404)"),
        ("HTTP/1.0 302 Found\r\nLocation: /sso\r\n\r\n", "a redirect"),
        ("HTTP/1.0 503 Busy\r\n\r\n{\"error\":\"busy\\u001b\"}", "answered: busy\\u{1b}"),
        ("SSH-2.0-other\r\n", "check --server"),
    ] {
        trace(&answer_once(answer)).says(&[said]);
    }
}

fn answer_once(answer: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        stream.write_all(answer.as_bytes()).unwrap();
    });
    url
}

#[test]
fn flags_for_reading_the_log_are_refused() {
    let url = answer_once("");
    for flag in ["-b=a", "-X=a=b", "--route=a>b", "--from=-1h", "--to=-1h", "--log-dir=a", "--memory=1GB", "--yes"] {
        Hopline::new(HOPLINE).run(&["trace", "a", "--server", &url, flag]).exits(2).says(&["cannot be used with"]);
    }
}
