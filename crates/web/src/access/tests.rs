use axum::http::Request;

use super::*;

const VIEWER: &str = "viewer-0123456789";
const OPERATOR: &str = "operator-0123456789";

fn tokens() -> Access {
    Access { viewer: VIEWER.parse().ok(), operator: OPERATOR.parse().ok(), ..Access::default() }
}

fn proxy() -> Option<Proxy> {
    Some(Proxy {
        networks: ["10.0.0.0/24", "fd00::7"].map(|network| network.parse().unwrap()).into(),
        user_header: HeaderName::from_static("x-user"),
        operators: vec!["root".to_owned()],
    })
}

fn public(url: &str) -> Access {
    Access { public_url: Some(url.parse().unwrap()), ..Access::default() }
}

fn rules(listen: &str, access: Access) -> Rules {
    Rules::new(access, listen.parse().unwrap())
}

/// Each row is `METHOD PATH | headers, joined by commas | outcome`. A request is from 127.0.0.1 for `localhost:8642`,
/// unless its headers give a `peer` or a `host`.
#[track_caller]
fn check(rules: &Rules, table: &str) {
    for row in table.trim().lines() {
        let [line, headers, expected] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(path);
        for (name, value) in headers.split(',').filter_map(|header| header.split_once(':')) {
            request = request.header(name.trim(), value.trim().as_bytes());
        }
        let (mut request, ()) = request.body(()).unwrap().into_parts();
        request.headers.entry(header::HOST).or_insert("localhost:8642".parse().unwrap());
        let peer = only(&request.headers, &HeaderName::from_static("peer")).unwrap_or("127.0.0.1").parse().unwrap();
        let outcome = rules.decide(&request, peer).map_or_else(|refusal| format!("{refusal:?}"), |()| "ok".to_owned());
        assert_eq!(outcome, expected, "{row}");
    }
}

#[test]
fn a_listener_beyond_loopback_needs_a_guard_or_the_opt_out() {
    let check = |listen: &str, access: Access| access.check(&listen.parse().unwrap());
    for listen in ["127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1"] {
        assert_eq!(check(listen, Access::default()), Ok(()));
    }
    for listen in ["0.0.0.0:1", "[::]:1", "10.0.0.1:1", "[::ffff:10.0.0.1]:1"] {
        assert_eq!(check(listen, public("https://a.test")), Err(AccessError::Unguarded(listen.parse().unwrap())));
        assert_eq!(check(listen, Access { operator: None, ..tokens() }), Ok(()));
        assert_eq!(check(listen, Access { proxy: proxy(), ..Access::default() }), Ok(()));
        assert_eq!(check(listen, Access { no_auth: true, ..Access::default() }), Ok(()));
    }
    assert_eq!(check("0.0.0.0:1", Access { no_auth: true, ..tokens() }), Err(AccessError::Contradictory));
    assert_eq!(check("[::1]:1", Access { operator: VIEWER.parse().ok(), ..tokens() }), Err(AccessError::SameTokens));
}

#[test]
fn a_public_url_that_nothing_guards_starts_and_is_pointed_out() {
    let open = || public("https://a.test");
    assert_eq!(open().check(&"127.0.0.1:1".parse().unwrap()), Ok(()));
    assert_eq!(open().unguarded_url(), open().public_url.as_ref());
    for access in [
        Access::default(),
        public("http://localhost:9000"),
        Access { no_auth: true, ..open() },
        Access { proxy: proxy(), ..open() },
        Access { viewer: VIEWER.parse().ok(), ..open() },
    ] {
        assert_eq!(access.unguarded_url(), None);
    }
}

#[test]
fn another_site_may_only_link_here() {
    check(
        &rules("127.0.0.1:8642", Access::default()),
        "GET /  | sec-fetch-site: cross-site, sec-fetch-mode: navigate, sec-fetch-dest: document | ok
         POST / | sec-fetch-site: cross-site, sec-fetch-mode: navigate, sec-fetch-dest: document | Embedded
         GET /  | sec-fetch-site: cross-site, sec-fetch-mode: navigate, sec-fetch-dest: iframe   | Embedded
         GET /  | sec-fetch-site: cross-site, sec-fetch-mode: no-cors, sec-fetch-dest: image     | Embedded
         GET /  | sec-fetch-site: same-site, sec-fetch-mode: no-cors, sec-fetch-dest: image      | Embedded
         GET /  | sec-fetch-site: same-origin, sec-fetch-mode: cors, sec-fetch-dest: empty       | ok
         GET /  | sec-fetch-site: none                                                           | ok",
    );
}

#[test]
fn a_loopback_listener_goes_by_the_names_of_loopback() {
    let rules = rules("127.0.0.1:8642", Access::default());
    check(
        &rules,
        "GET /         | host: 127.0.0.1:8642                      | ok
         GET /         | host: LOCALHOST:8642                      | ok
         GET /         | host: [::1]:8642                          | ok
         GET /         | host: localhost                           | ForeignHost
         GET /         | host: localhost:8643                      | ForeignHost
         GET /         | host: 10.0.0.1:8642                       | ForeignHost
         GET /         | host: localhost.other.test:8642           | ForeignHost
         GET /         | host: other.test@localhost:8642           | ForeignHost
         GET /         | host: localhost:8642, host: other.test    | ForeignHost
         GET /         | host:                                     | ForeignHost
         GET /assets/a | host: other.test:8642                     | ForeignHost
         POST /        |                                           | ok
         POST /        | origin: http://localhost:8642             | ok
         POST /        | origin: http://localhost:3000             | ForeignOrigin
         POST /        | origin: https://localhost:8642            | ForeignOrigin
         POST /        | origin: null                              | ForeignOrigin
         GET /         | origin: http://other.test:8642            | ForeignOrigin
         GET /         | origin: http://localhost:8642, origin: x  | ForeignOrigin",
    );
    let (no_host, ()) = Request::new(()).into_parts();
    assert_eq!(rules.decide(&no_host, [127, 0, 0, 1].into()), Err(Refusal::ForeignHost));
}

#[test]
fn a_wildcard_listener_goes_by_any_address_and_no_name() {
    check(
        &rules("0.0.0.0:80", Access::default()),
        "GET /  | host: 10.1.2.3                              | ok
         GET /  | host: [fd00::1]:80                          | ok
         GET /  | host: localhost                             | ok
         GET /  | host: other.test                            | ForeignHost
         POST / | host: 10.1.2.3:80, origin: http://10.1.2.3  | ok
         POST / | host: 10.1.2.3, origin: http://10.9.9.9     | ForeignOrigin",
    );
}

#[test]
fn a_listener_on_one_address_goes_by_it_and_by_the_name_it_was_given() {
    let own = Address { host: "Box.test".to_owned(), socket: "10.1.2.3:8642".parse().unwrap() };
    check(
        &Rules::new(Access::default(), own),
        "GET / | host: 10.1.2.3:8642   | ok
         GET / | host: box.test:8642   | ok
         GET / | host: 10.1.2.4:8642   | ForeignHost
         GET / | host: localhost:8642  | ForeignHost",
    );
}

#[test]
fn the_public_url_passes_whether_or_not_a_proxy_rewrites_the_host() {
    check(
        &rules("127.0.0.1:8642", public("https://Hopline.test/")),
        "GET /  | host: hopline.test                                | ok
         GET /  | host: hopline.test:443                            | ok
         GET /  | host: hopline.test:80                             | ForeignHost
         GET /  | host: a.hopline.test                              | ForeignHost
         POST / | host: hopline.test, origin: https://hopline.test  | ok
         POST / | origin: https://hopline.test                      | ok
         POST / | host: hopline.test, origin: http://hopline.test   | ForeignOrigin
         POST / | host: hopline.test, origin: null                  | ForeignOrigin",
    );
}

#[test]
fn a_viewer_reads_and_an_operator_writes() {
    check(
        &rules("127.0.0.1:8642", tokens()),
        "GET /metrics    |                                            | NeedsToken
         GET /           | authorization: Bearer viewer-012345678     | NeedsToken
         GET /           | authorization: Bearer viewer-0123456789x   | NeedsToken
         GET /           | authorization: Basic viewer-0123456789     | NeedsToken
         GET /           | cookie: hopline_8642=viewer-0123456789     | NeedsToken
         GET /           | cookie: hopline_8642=                      | NeedsToken
         GET /           | x-user: root                               | NeedsToken
         GET /           | authorization: bearer viewer-0123456789    | ok
         HEAD /          | authorization: Bearer viewer-0123456789    | ok
         POST /          | authorization: Bearer viewer-0123456789    | NeedsOperator
         OPTIONS /       | authorization: Bearer viewer-0123456789    | NeedsOperator
         GET /           | authorization: Bearer operator-0123456789  | ok
         DELETE /        | authorization: Bearer operator-0123456789  | ok
         GET /assets/a   |                                            | ok
         POST /assets/a  |                                            | NeedsToken
         POST /login     |                                            | ok
         POST /login     | origin: http://other.test                  | ForeignOrigin",
    );
}

#[test]
fn logging_in_gives_a_cookie_with_the_role_of_the_token() {
    let rules = rules("127.0.0.1:8642", tokens());
    assert_eq!(rules.log_in("viewer"), None);
    let cookies = [VIEWER, OPERATOR].map(|token| rules.log_in(&format!(" {token}\n")).unwrap());
    let [(viewer, attributes), (operator, _)] = cookies.each_ref().map(|cookie| cookie.split_once("; ").unwrap());
    assert_eq!(attributes, "Path=/; HttpOnly; SameSite=Lax");
    assert!(!viewer.contains(VIEWER));
    let table = format!(
        "GET /  | cookie: a=é; {viewer}; b=2                    | ok
         GET /  | cookie: x{viewer}                             | NeedsToken
         POST / | cookie: {viewer}                              | NeedsOperator
         POST / | cookie: a=1, cookie: {operator}               | ok
         POST / | cookie: {operator}, origin: http://other.test | ForeignOrigin"
    );
    check(&rules, &table);
}

#[test]
fn the_cookie_is_secure_under_https() {
    let access = Access { viewer: VIEWER.parse().ok(), ..public("https://hopline.test") };
    assert!(rules("127.0.0.1:8642", access).log_in(VIEWER).unwrap().ends_with("; Secure"));
}

#[test]
fn only_a_trusted_proxy_may_name_the_user() {
    check(
        &rules("0.0.0.0:8642", Access { proxy: proxy(), ..Access::default() }),
        "GET /       | peer: 10.0.0.9, x-user: guest                             | ok
         GET /       | peer: ::ffff:10.0.0.9, x-user: gäst                       | ok
         POST /      | peer: 10.0.0.9, x-user: guest                             | NeedsOperator
         POST /      | peer: fd00::7, x-user: root                               | ok
         GET /       | peer: 10.0.1.9, x-user: root, x-forwarded-for: 10.0.0.9   | NeedsProxy
         GET /       | x-user: root                                              | NeedsProxy
         GET /       | peer: 10.0.0.9                                            | NeedsProxy
         GET /       | peer: 10.0.0.9, x-user:                                   | NeedsProxy
         GET /       | peer: 10.0.0.9, x-user: root, x-user: guest               | NeedsProxy
         POST /login |                                                           | NeedsProxy",
    );
    check(
        &rules("0.0.0.0:8642", Access { proxy: proxy(), ..tokens() }),
        "GET /  | peer: 10.0.0.9, x-user: guest, authorization: Bearer its-own              | ok
         POST / | peer: 10.0.0.9, x-user: guest, authorization: Bearer operator-0123456789  | ok
         GET /  | x-user: root                                                              | NeedsToken",
    );
    for network in ["0.0.0.0/0", "::/0", "10.0.0.0/33", "proxy.test", ""] {
        assert!(network.parse::<Network>().is_err(), "{network}");
    }
}

#[test]
fn a_token_reads_as_editors_save_it_and_is_never_echoed() {
    assert!(format!("\u{feff}{VIEWER}\r\n\r\n").parse::<Token>().unwrap().is(VIEWER));
    for text in ["", "secret", "secret with some spaces", "secret-0123456789\nsecret", &"secret".repeat(700)] {
        assert!(!text.parse::<Token>().err().unwrap().contains("secret"));
    }
}
