use std::future::ready;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};

use super::*;

const LIMITS: Limits = Limits {
    frame_bytes_max: 5 << 20,
    connections_max: 10,
    request_bytes_max: 1 << 20,
    unread_bytes_max: 1 << 20,
    idle_max: Duration::from_secs(600),
    stall_max: Duration::from_millis(500),
    linger_max: Duration::ZERO,
    drain_max: Duration::from_secs(600),
};
const PATIENCE: Duration = Duration::from_secs(30);

/// Repeats a request, unless it asks for something else. Those that begin with `&` overlap.
struct Echo {
    opened: Arc<Notify>,
    seen: mpsc::UnboundedSender<&'static str>,
}

impl Session for Echo {
    type Error = &'static str;

    async fn answer(&mut self, frame: Bytes, turn: &Turn) -> Result<Reply<&'static str>, &'static str> {
        let (echo, opened) = (Frame::parts(vec![frame.clone()]), self.opened.clone());
        match &frame[..] {
            b"quiet" => return Ok(self.seen.send("quiet").map(|()| Reply::Nothing).unwrap()),
            _ if turn.is_unanswerable() => return Ok(Reply::Nothing),
            b"refuse" => return Err("refused"),
            b"last" => return Ok(Reply::Last(echo, "refused")),
            b"wait" => std::future::pending().await,
            b"poll" => self.seen.send("poll").map(|()| turn.hurried()).unwrap().await,
            b"huge" => return Ok(Reply::Now(Frame::parts(vec![vec![0; 1 << 20].into(); 64]))),
            b"&shut" => {
                return Ok(Reply::Later(async move { opened.notified().map(|()| Ok(Some(echo))).await }.boxed()));
            }
            b"&open" => opened.notify_one(),
            _ => {}
        }
        Ok(Reply::Now(echo))
    }

    fn manner(start: &[u8]) -> Manner {
        if start.starts_with(b"&") { Manner::Overlapping } else { Manner::Alone }
    }
}

fn sized(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

fn all(bodies: &[&str]) -> Vec<u8> {
    bodies.iter().flat_map(|body| sized(body.as_bytes())).collect()
}

struct Server {
    address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    seen: mpsc::UnboundedReceiver<&'static str>,
}

impl Server {
    async fn start(limits: Limits) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        let (tell, seen) = mpsc::unbounded_channel();
        let open = move |stream, _| ready(Ok((stream, Echo { opened: Arc::default(), seen: tell.clone() })));
        tokio::spawn(serve(listener, limits, open, async { stopped.await.unwrap_or(()) }));
        Server { address, stop: Some(stop), seen }
    }

    async fn send(&self, sent: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(sent).await.unwrap();
        stream
    }

    async fn answers(&self, sent: &[u8]) -> Vec<u8> {
        rest(&mut self.send(sent).await).await
    }
}

/// What comes back before the server closes the connection.
async fn rest(stream: &mut TcpStream) -> Vec<u8> {
    let mut received = Vec::new();
    timeout(PATIENCE, stream.read_to_end(&mut received)).await.unwrap().unwrap();
    received
}

#[tokio::test]
async fn requests_are_answered_in_order_until_one_is_refused() {
    let server = Server::start(LIMITS).await;
    for size in [16_379, 16_380, 16_381, 100_000] {
        let large = Vec::from_iter((0..size).map(|at| (at % 251) as u8));
        let sent = [b"one", &b"quiet"[..], &large, b"", b"refuse"].map(sized).concat();
        assert!(server.answers(&sent).await == [b"one", &large[..], b""].map(sized).concat(), "{size}");
    }
}

#[tokio::test]
async fn an_overlapping_request_begins_early_and_is_answered_in_its_turn() {
    let sent = all(&["&shut", "&open", "last"]);
    assert_eq!(Server::start(LIMITS).await.answers(&sent).await, sent);
}

#[tokio::test]
async fn a_request_that_waits_behind_hurries_the_one_before_it() {
    let sent = all(&["poll", "last"]);
    assert_eq!(Server::start(LIMITS).await.answers(&sent).await, sent);
}

#[tokio::test]
async fn a_bad_or_stalled_frame_costs_its_connection() {
    let server = Server::start(Limits { connections_max: 1, frame_bytes_max: 100_000, ..LIMITS }).await;
    let cut = &sized(&[0; 90_000])[..50_000];
    for bad in [&b"GET / HTTP/1.1"[..], &[0x16, 3, 1, 0], &100_001_u32.to_be_bytes(), &[0, 0, 0, 9, 1], &[0], cut] {
        assert_eq!(server.answers(&[&sized(b"hi"), bad].concat()).await, sized(b"hi"));
    }
}

#[tokio::test]
async fn a_client_that_leaves_while_it_waits_or_never_reads_frees_its_place() {
    let server = Server::start(Limits { connections_max: 1, ..LIMITS }).await;
    drop(server.send(&all(&["wait"])).await);
    let _deaf = server.send(&all(&["huge"])).await;
    assert_eq!(server.answers(&all(&["last"])).await, all(&["last"]));
}

#[tokio::test]
async fn a_client_may_leave_an_answer_unread_while_there_is_room_for_it() {
    let limits = Limits { unread_bytes_max: 100 << 20, stall_max: Duration::from_millis(1), ..LIMITS };
    let server = Server::start(limits).await;
    let mut slow = server.send(&all(&["huge", "refuse"])).await;
    sleep(100 * limits.stall_max).await;
    assert_eq!(rest(&mut slow).await.len(), 4 + (64 << 20));
}

#[tokio::test]
async fn requests_that_are_each_larger_than_the_budget_all_get_through() {
    let server = Server::start(Limits { stall_max: PATIENCE, ..LIMITS }).await;
    let large = sized(&vec![7; 5 << 20]);
    let sent = [large.clone(), sized(b"refuse")].concat();
    let answers = futures_util::future::join_all((0..4).map(|_| server.answers(&sent))).await;
    assert!(answers.iter().all(|answer| *answer == large));
}

#[tokio::test]
async fn a_stop_answers_what_has_begun_and_still_carries_out_what_awaits_no_answer() {
    let mut server = Server::start(LIMITS).await;
    let mut stream = server.send(&all(&["poll"])).await;
    assert_eq!(server.seen.recv().await, Some("poll"));
    server.stop.take();
    assert_eq!(rest(&mut stream).await, all(&["poll"]));
    stream.write_all(&all(&["hi", "quiet"])).await.unwrap();
    assert_eq!(server.seen.recv().await, Some("quiet"));
    assert_eq!(timeout(PATIENCE, server.seen.recv()).await, Ok(None), "the server has ended");
}
