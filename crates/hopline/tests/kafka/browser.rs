//! The web UI in headless Chromium, over `hopline serve` and real Kafka.

use std::ops::Range;

use hopline_journey::Report;
use testbed::browser::{Browser, ENTER};
use testbed::{Record, Scope, Serve, Service, now_ms, wait_for};

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");

fn serve(scope: &Scope, flags: &[&str]) -> Serve {
    Serve::start(&scope.on_brokers(HOPLINE).with(&["--deadline", "2s"]).with(flags))
}

fn place(intake: &Service, orders: Range<usize>) -> Vec<Record> {
    orders.map(|order| intake.send(Record::order(order, "placed", 0, now_ms() - 120_000))).collect()
}

/// Runs `enrich` for so many orders, each of which waits 40 ms and then takes 25 ms, and stops it.
fn enrich(scope: &Scope, orders: usize) {
    let enrich = scope.service("enrich").subscribed("placed", &[]);
    for _ in 0..orders {
        let order = enrich.receive();
        enrich.mark(&order, order.time_ms + 40);
        enrich.send(order.onto("enriched", 65));
        enrich.commit(&order);
    }
    scope.flush_markers();
}

fn search(browser: &Browser, text: &str) {
    browser.fill("#search", &format!("{text}{ENTER}"));
}

#[track_caller]
fn assert_clean_console(browser: &Browser) {
    assert_eq!(browser.console(), Vec::<String>::new(), "at {}", browser.run("return location.href"));
}

#[test]
fn an_order_behind_a_stopped_consumer_is_found_explained_and_seen_to_clear() {
    let scope = Scope::new(&["placed", "enriched"], 1).with_markers();
    let orders = place(&scope.service("intake"), 0..4);
    enrich(&scope, 1);
    let serve = serve(&scope, &["--route", "@placed > @enrich > @enriched"]);
    let browser = Browser::start();
    let advice = format!("Start {}.", scope.name("enrich"));

    browser.open(&serve.url("/"));
    browser.wait_to_see("#graph .stuck", &["3 stuck", "No consumer"]);
    browser.click("#graph .stuck .amount");
    browser.wait_to_see(".finding", &["No consumer", "3 traces", &advice]);
    browser.wait_to_see("#traces", &["order-1", "order-2", "order-3"]);

    search(&browser, &orders[0].trace_id().unwrap().to_uppercase());
    browser.wait_to_see("#content", &["order-0", "Every step done"]);
    search(&browser, &hex::encode("order-3"));
    browser.wait_to_see("#content", &[&orders[3].trace_id().unwrap()]);
    search(&browser, "order-2");
    browser.wait_to_see("#content", &[&orders[2].trace_id().unwrap(), "Stuck: no consumer", &advice]);

    browser.run("window.neverReloaded = true");
    enrich(&scope, 3);
    browser.wait_to_see("#content", &["Every step done", "waited 40ms, processed in 25ms"]);
    assert_eq!(browser.text(".finding, nav a[href='/stuck'] .tally"), "");
    assert_eq!(browser.run("return window.neverReloaded"), true);
    browser.click("nav a[href='/stuck']");
    browser.wait_to_see("#content", &["Nothing is stuck"]);
    assert_clean_console(&browser);
}

#[test]
fn an_update_keeps_what_the_reader_was_doing_and_a_lost_server_is_told() {
    let scope = Scope::new(&["placed", "enriched"], 1);
    let intake = scope.service("intake");
    place(&intake, 0..1);
    let mut serve = serve(&scope, &["--route", "@placed > @enrich > @enriched"]);
    let browser = Browser::start();
    browser.open(&serve.url("/"));
    browser.wait_to_see("#graph .stuck", &["1 stuck"]);

    browser.fill("#find", &format!("placed{ENTER}"));
    browser.wait_to_see("#details", &[&scope.name("placed"), "Partitions"]);
    browser.click("[data-zoom=in]");
    browser.click("#topics summary");
    browser.click("#coverage summary");
    browser.fill("#search", "half typed");
    browser.run("scrollTo(0, 60)");
    let state = "return [scrollY, location.search, document.activeElement.id, document.activeElement.value,
        document.querySelectorAll('details[open]').length, document.querySelector('#graph').getScreenCTM().a.toFixed(2)]";
    let before = browser.run(state);
    assert_eq!((&before[0], &before[4]), (&60.into(), &2.into()));
    place(&intake, 1..2);
    browser.wait_to_see("#graph .stuck", &["2 stuck"]);
    assert_eq!(browser.run(state), before);

    browser.run("getSelection().selectAllChildren(document.querySelector('.figure'))");
    place(&intake, 2..3);
    browser.wait_to_see("#graph .stuck", &["3 stuck"]);
    assert_eq!(browser.run("return String(getSelection())"), "2");

    let background = "return getComputedStyle(document.body).backgroundColor";
    let first = browser.run(background);
    browser.click("#theme");
    browser.open(&serve.url("/"));
    assert_ne!(browser.run(background), first);
    assert_clean_console(&browser);

    serve.stop();
    browser.wait_to_see("#offline:not([hidden])", &["hopline cannot be reached"]);
    assert!(browser.text("#graph").contains("3 stuck"));
}

#[test]
fn every_page_shows_hostile_names_as_text_with_a_clean_console() {
    const SERVICE: &str = "<img src=x onerror=alert(1)>";
    const KEY: &str = "\"'></title><img src=x>&amp;";
    let scope = Scope::new(&["placed", "enriched"], 1);
    let service = scope.service(SERVICE);
    let order = || Record { key: KEY.into(), ..Record::order(0, "placed", 0, now_ms() - 120_000) };
    let first = service.send(order());
    service.send(first.onto("enriched", 30));
    service.send(order());
    let serve = serve(&scope, &["--route", &format!("@placed > \"@{SERVICE}\" > @enriched")]);
    serve.wait_until_quiet();
    let browser = Browser::start();
    let shows = |texts: &[&str]| {
        browser.wait_to_see("#content", texts);
        assert_eq!(browser.run("return document.querySelectorAll('img[src=x]').length"), 0);
        assert_clean_console(&browser);
    };

    browser.open(&serve.url("/"));
    browser.click(".node:not(.topic) text");
    browser.wait_to_see("#details h2", &[SERVICE]);
    shows(&["1 stuck"]);
    search(&browser, KEY);
    shows(&["2 results", KEY]);
    browser.click(&format!("#trace-{} a", first.trace_id().unwrap()));
    shows(&[SERVICE, KEY, "30ms in all; no marker"]);
    browser.open(&serve.url("/stuck"));
    shows(&[SERVICE]);
    browser.click(".finding > a");
    shows(&[SERVICE, KEY]);
    browser.open(&serve.url("/trends"));
    shows(&[SERVICE, "2 traces"]);
    browser.click("[data-tip]");
    browser.wait_to_see("#tip", &["p99: 30ms"]);

    let open = scope.service("late").transactional(SERVICE);
    open.begin();
    open.send(order());
    browser.open(&serve.url("/transactions"));
    shows(&[SERVICE, "Open, live"]);
    open.abort();

    for report in Report::ALL {
        browser.open(&serve.url(&format!("/reports/{report}")));
        shows(&[&scope.name("placed"), &format!("hopline report {report} --from")]);
        let link = browser.run("return document.querySelector('#csv').getAttribute('href')");
        let csv = serve.get(link.as_str().unwrap()).has_status(200).body;
        assert_eq!(browser.run("return document.querySelectorAll('tr').length"), csv.lines().count(), "{report}");
    }
}

#[test]
fn a_cluster_with_no_traces_shows_its_groups_and_how_to_get_more() {
    let scope = Scope::new(&["placed"], 1);
    place(&scope.service("intake").traced(false), 0..7);
    scope.kafka.commit(&scope.name("billing"), &[(&scope.name("placed"), 0, 2)]);
    let serve = serve(&scope, &["--topics", "@placed"]);
    let browser = Browser::start();

    browser.open(&serve.url("/"));
    browser.wait_to_see("#no-graph", &["No traces yet", "7 records", "--correlate key"]);
    browser.wait_to_see("#all-topics", &[&scope.name("placed"), &scope.name("billing")]);
    wait_for("the group's lag", || (browser.text("#all-topics td:last-child") == "5").then_some(()));
    for (key, text) in [("order-1", "Committed past it"), ("order-2", "Has not reached it"), ("x", "Nothing matches")] {
        search(&browser, key);
        browser.wait_to_see("#content", &[text]);
    }
    for (path, text) in [("/stuck", "No traces to judge"), ("/trends", "No steps to chart"), ("/reports", "No rows")] {
        browser.open(&serve.url(path));
        browser.wait_to_see(".empty", &[text]);
    }
    browser.open(&serve.url("/transactions"));
    browser.wait_to_see(".empty", &["No transaction is holding anything back"]);
    assert_clean_console(&browser);
    serve.get("/?from=yesterday").has_status(400).says(&["yesterday", "-15m"]);
    serve.get("/reports/latencey").has_status(404).says(&["did you mean latency?"]);
}
