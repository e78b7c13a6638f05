//! The HTTP side of a real `hopline serve`, and `hopline trace --server`. Every socket here is on loopback.

mod access;
mod endpoints;
mod extras;
mod hostile;
mod starting;
mod trace;
mod transactions;
mod trouble;

use std::io::{Read, Write};
use std::net::TcpStream;

use testbed::{Hopline, PATIENCE, Record, Scope, Serve, now_ms, wait_for};

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");
const ROUTE: &str = "@placed > @enrich > @enriched";
const VIEWER: &str = "viewer-token-0123456789";
const OPERATOR: &str = "operator-token-0123456789";

/// Five orders from two minutes ago. `enrich` passed on three, each in 200 ms, and no more.
struct Orders {
    scope: Scope,
    placed: Vec<Record>,
    hopline: Hopline,
}

impl Orders {
    fn new() -> Orders {
        let scope = Scope::new(&["placed", "enriched"], 1);
        let (intake, enrich, start_ms) = (scope.service("intake"), scope.service("enrich"), now_ms() - 120_000);
        let place = |order| intake.send(Record::order(order, "placed", 0, start_ms + 1000 * order as i64));
        let placed: Vec<Record> = (0..5).map(place).collect();
        for order in &placed[..3] {
            enrich.send(order.onto("enriched", 200));
        }
        scope.kafka.commit(&scope.name("enrich"), &[(&scope.name("placed"), 0, 3)]);
        let hopline = scope.on_brokers(HOPLINE).with(&["--route", ROUTE, "--deadline", "1s"]);
        Orders { scope, placed, hopline }
    }

    fn serve(&self) -> Serve {
        let serve = Serve::start(&self.hopline);
        wait_for("two stuck orders", || (serve.wait_until_quiet()["stuck"] == 2).then_some(()));
        serve
    }
}

/// The program on two empty topics.
fn idle() -> Hopline {
    Scope::new(&["placed", "enriched"], 1).on_brokers(HOPLINE).with(&["--route", ROUTE])
}

fn metrics_address(serve: &Serve) -> String {
    wait_for("the metrics port", || {
        Some(serve.stderr().split_once("metrics and probes are on ")?.1.split_once('\n')?.0.to_owned())
    })
}

/// Sends bytes that no client library would, and reads until the server hangs up.
fn send_raw(serve: &Serve, request: &str) -> String {
    let mut stream = TcpStream::connect(serve.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // The server may hang up, or reset, before it has all of a request that is too large.
    let _ = stream.write_all(request.as_bytes());
    let mut answer = String::new();
    if let Err(error) = stream.read_to_string(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    answer
}
