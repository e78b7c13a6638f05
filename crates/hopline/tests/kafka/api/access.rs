use testbed::{Http, Serve};

use super::{OPERATOR, VIEWER, idle, metrics_address};

const STATUS: &str = "/api/v1/status";

#[test]
fn tokens_come_from_files_or_variables_and_open_by_header_or_login() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{OPERATOR}\r\n")).unwrap();
    let hopline = idle().with_variable("HOPLINE_VIEWER_TOKEN", VIEWER);
    let mut serve = Serve::start(&hopline.with(&["--operator-token-file", file.path().to_str().unwrap()]));

    for path in [STATUS, "/metrics", "/api/v1/reports/delivery", "/api/nothing"] {
        assert_eq!(serve.get(path).has_status(401).says(&["Bearer TOKEN"]).header("www-authenticate"), Some("Bearer"));
    }
    serve.get("/").has_status(401).says(&["token"]);
    for (token, read, write) in [("wrong", 401, 401), (VIEWER, 200, 403), (OPERATOR, 200, 405)] {
        let bearer = format!("Bearer {token}");
        serve.get_with(STATUS, &[("Authorization", &bearer)]).has_status(read);
        serve.request("POST", STATUS, &[("Authorization", &bearer)], "").has_status(write);
    }

    let (origin, page) = (serve.url(""), serve.url("/stuck?a=1"));
    let log_in =
        |token| serve.request("POST", "/login", &[("Origin", &origin), ("Referer", &page)], &format!("token={token}"));
    assert_eq!(log_in("wrong").has_status(401).header("set-cookie"), None);
    let welcome = log_in(VIEWER).has_status(303);
    assert_eq!(welcome.header("location"), Some("/stuck?a=1"));
    let (cookie, attributes) = welcome.header("set-cookie").unwrap().split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/; HttpOnly; SameSite=Lax");
    serve.get_with("/", &[("Cookie", cookie)]).has_status(200);

    let told = serve.stop().exits(0).stderr + &hopline.run(&["serve", "--help"]).exits(0).stdout;
    assert!(!told.contains(VIEWER) && !told.contains(OPERATOR), "{told}");
}

#[test]
fn a_proxy_names_the_user_only_from_its_own_address() {
    let hopline = idle().with(&["--proxy-user-header", "X-Who", "--proxy-operator", "root,admin"]);
    let trusting = Serve::start(&hopline.with(&["--trusted-proxy", "127.0.0.0/30"]));
    trusting.get(STATUS).has_status(403).says(&["through the proxy"]);
    trusting.get_with(STATUS, &[("X-Who", "guest")]).has_status(200);
    trusting.request("POST", STATUS, &[("X-Who", "guest")], "").has_status(403);
    trusting.request("POST", STATUS, &[("X-Who", "admin")], "").has_status(405);

    let wary = Serve::start(&hopline.with(&["--trusted-proxy", "127.0.0.2"]));
    wary.get_with(STATUS, &[("X-Who", "root"), ("X-Forwarded-For", "127.0.0.2")]).has_status(403);
}

#[test]
fn another_host_or_origin_is_refused() {
    let mut serve = Serve::start(&idle().with(&["--public-url", "https://hopline.test"]));
    let (local, own) = (serve.address().replace("127.0.0.1", "localhost"), serve.url(""));
    for (header, status) in [
        (("Host", &*local), 200),
        (("Host", "hopline.test"), 200),
        (("Host", "other.test"), 403),
        (("Origin", &*own), 200),
        (("Origin", "https://hopline.test"), 200),
        (("Origin", "https://other.test"), 403),
        (("Origin", "null"), 403),
    ] {
        for path in [STATUS, "/metrics", "/"] {
            let answer = serve.get_with(path, &[header]).has_status(status);
            assert!(answer.header("content-security-policy").unwrap().starts_with("default-src 'self';"));
            assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
            assert!(status == 200 || answer.body.contains("--public-url"));
        }
    }
    serve.get_with("/api/v1/reports/delivery", &[("Sec-Fetch-Site", "cross-site")]).has_status(403);
    let log = serve.stop().exits(0).stderr;
    assert!(log.contains("anyone who can reach https://hopline.test"), "{log}");
}

#[test]
fn the_probes_and_the_metrics_port_need_no_token_or_name() {
    let hopline = idle().with_variable("HOPLINE_VIEWER_TOKEN", VIEWER).with(&["--metrics-listen", "127.0.0.1:0"]);
    let serve = Serve::start(&hopline);
    let (main, metrics) = (serve.address(), &*metrics_address(&serve));
    let foreign = [("Host", "pod.test"), ("Origin", "null")];
    let get = |address, path| Http::default().request("GET", &format!("http://{address}{path}"), &foreign, "");
    for address in [main, metrics] {
        for probe in ["/healthz", "/readyz"] {
            assert_eq!(get(address, probe).has_status(200).body, "ok\n");
        }
    }
    get(main, "/metrics").has_status(403);
    get(metrics, "/metrics").has_status(200).says(&["hopline_offsets_behind"]);
    for path in ["/", STATUS, "/api/v1/journeys?key=a", "/login"] {
        get(metrics, path).has_status(404);
    }
}
