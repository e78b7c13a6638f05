//! What a caller of the web crate may add to the site.

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use hopline_cluster::Settings;
use hopline_journey::Options;
use hopline_journey::live::{DataDir, Keeping};
use hopline_monitor::Config;
use hopline_web::{Access, Extras, Server};
use testbed::{Http, PATIENCE, Scope};

use super::{OPERATOR, VIEWER};

#[test]
fn a_callers_button_is_shown_and_needs_an_operator() {
    let (scope, dir) = (Scope::new(&["placed"], 1), tempfile::tempdir().unwrap());
    let config = Config {
        settings: Settings::load(Some(&scope.kafka.bootstrap), None, &[], std::iter::empty()).unwrap(),
        options: Options { topics: Some(scope.name("placed").parse().unwrap()), ..Options::default() },
        keeping: Keeping { from_ms: None, age: PATIENCE, bytes: 1 << 30 },
        dir: DataDir::lock(dir.path()).unwrap(),
        rebuild: false,
        max_bytes_per_second: None,
        alarms: Default::default(),
        drop_rate: 0.01,
        exports: Default::default(),
    };
    let access = Access { viewer: VIEWER.parse().ok(), operator: OPERATOR.parse().ok(), ..Access::default() };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = runtime.block_on(Server::bind(&"127.0.0.1:0".parse().unwrap(), None, access)).unwrap();
    let (monitor, _follower) = runtime.block_on(hopline_monitor::start(config)).unwrap();
    let routes = Router::new().route("/press", post(async |body: String| format!("pressed {body}")));
    server.open(monitor, Extras { routes, panel: Some(Arc::new(|| "<button>Press</button>".to_owned())) });

    let ask = |method, path, token, body| {
        let (url, bearer) = (format!("http://{}{path}", server.address()), format!("Bearer {token}"));
        Http::default().request(method, &url, &[("Authorization", &bearer)], body)
    };
    ask("POST", "/press", "nobody", "").has_status(401);
    ask("POST", "/press", VIEWER, "").has_status(403);
    ask("POST", "/press", OPERATOR, "hard").has_status(200).says(&["pressed hard"]);
    ask("GET", "/", VIEWER, "").has_status(200).says(&["<button>Press</button>"]);
}
