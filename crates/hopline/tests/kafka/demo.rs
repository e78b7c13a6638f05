//! The demo's buttons in Chromium, on the embedded broker and on Apache Kafka.

use std::process::Command;

use rdkafka::consumer::Consumer;
use rdkafka::producer::FutureRecord;
use testbed::browser::Browser;
use testbed::{Hopline, Kafka, PATIENCE, Process, Rows, Serve, send, unique, wait_for};

const FROM_THE_START: [&str; 3] = ["enrich dead-lettered", "enrich dropped", "ship aborted"];

struct Tour<'a> {
    demo: &'a Serve,
    browser: Browser,
}

#[test]
fn each_fault_is_explained_and_mended_on_the_embedded_broker() {
    let mut demo = Serve::demo(&Hopline::new(env!("CARGO_BIN_EXE_hopline")));
    Tour::take(&demo);
    demo.stop().exits(0);
}

#[test]
fn apache_kafka_gives_the_same_reasons_and_is_left_as_it_was() {
    let (kafka, bystander) = (Kafka::shared(), unique("placed"));
    kafka.create_topic(&bystander, 1);
    send(&kafka.producer(&[]), FutureRecord::to(&bystander).key("order-1003").payload("theirs"));
    kafka.commit(&bystander, &[(&bystander, 0, 1)]);

    let hopline = Hopline::new(env!("CARGO_BIN_EXE_hopline"));
    let mut demo = Serve::demo(&hopline.with(&["-b", &kafka.bootstrap]));
    let terminal = demo.stderr();
    assert!(terminal.contains(&format!("writing to the cluster at {}", kafka.bootstrap)), "{terminal}");
    wait_for("a word on the cluster's settings", || demo.stderr().contains("adding any -F, -X").then_some(()));
    let prefix = terminal.split_once(" named ").unwrap().1.split_once('*').unwrap().0;
    let client = kafka.consumer(&bystander, &[]);
    let its_own = || {
        let (metadata, groups) =
            (client.fetch_metadata(None, PATIENCE).ok()?, client.fetch_group_list(None, PATIENCE).ok()?);
        let topics = metadata.topics().iter().filter(|topic| topic.name().starts_with(prefix));
        let groups = groups.groups().iter().filter(|group| group.name().starts_with(prefix));
        Some((topics.count(), groups.count()))
    };
    wait_for("its topics and groups", || (its_own()? == (5, 3)).then_some(()));

    Tour::take(&demo);
    let read = demo.status()["coverage"]["topics"].clone();
    assert!(read.as_array().unwrap().iter().all(|topic| topic.as_str().unwrap().starts_with(prefix)), "{read}");

    demo.request("POST", "/demo/transaction/inject", &[], "").has_status(303);
    wait_for("an open transaction", || (demo.status()["coverage"]["counts"]["open"].as_u64()? > 0).then_some(()));
    demo.stop().exits(0).says(&["deleting the demo's topics"]);
    wait_for("its topics and groups to go", || (its_own()? == (0, 0)).then_some(()));
    assert_eq!((kafka.watermarks(&bystander, 0), kafka.committed(&bystander, &bystander, 0)), ((0, 1), Some(1)));
    assert_eq!(demo.data_dir().read_dir().unwrap().count(), 0);
}

#[test]
fn closing_its_terminal_cleans_up() {
    let (dir, log) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut command = Command::new("python3");
    command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_hopline")]);
    command.args(["demo", "--listen", "127.0.0.1:0", "--duration", "10m"]).env("TMPDIR", dir.path());
    let terminal = Process::spawn(&command, log.path()).unwrap();
    wait_for("the welcome", || terminal.log().unwrap().contains("Ctrl-C").then_some(()));
    let files = || dir.path().read_dir().unwrap().count();
    assert_eq!(files(), 1);
    drop(terminal);
    wait_for("its files to go", || (files() == 0).then_some(()));
}

impl Tour<'_> {
    fn take(demo: &Serve) {
        let tour = Tour { demo, browser: Browser::start() };
        tour.the_first_page_leads_to_a_reason();
        tour.an_aborted_order_leads_to_its_marker();
        tour.shows("stop", &["No consumer", "notify", "has no members"]);
        tour.clears("stop");
        tour.shows("transaction", &["Open transaction", "ship", "is in open transaction"]);
        tour.a_stuck_trace_leads_to_its_transaction_which_ends();
        tour.duplicates_are_counted();
        tour.drops_stay();
        assert_eq!(tour.browser.console(), [""; 0]);
    }

    fn the_first_page_leads_to_a_reason(&self) {
        self.browser.open(&self.demo.url("/"));
        self.browser.wait_to_see("#graph", &["checkout", "enrich", "ship", "notify", "stuck"]);
        self.browser.wait_to_see("#demo-lead h2", &["order-1003", "Dead-lettered"]);
        self.browser.click("#demo-journey");
        self.browser.wait_to_see("#content", &["Stuck: dead-lettered", "order-1003", "Its dead letter is at"]);
        self.settles();
        self.browser.wait_to_see("#demo-lead li", &["order-1006 Dropped", "order-1009 Aborted"]);
        assert_eq!([self.count("dropped"), self.count("duplicates")], [1, 0]);
    }

    fn an_aborted_order_leads_to_its_marker(&self) {
        self.browser.open(&self.demo.url("/search?q=order-1009"));
        self.browser.click("#missing .to-transaction");
        self.browser.wait_to_see("#selected", &["Aborted", "Marker"]);
        self.browser.wait_to_see("#log [aria-current]", &["Aborted", "Abort marker"]);
    }

    fn a_stuck_trace_leads_to_its_transaction_which_ends(&self) {
        let stuck_page = self.browser.run("return location.href");
        self.browser.click("#traces .to-transaction");
        self.browser.wait_to_see("#selected", &["Open, live", "ship", "Ongoing", "timeout", "shipped"]);
        self.browser.wait_to_see("#log [aria-current]", &["Open"]);
        self.press("transaction", "Mended");
        self.browser.wait_to_see("#timeline [aria-current]", &["ship", "Committed", "lasted"]);
        self.browser.open(stuck_page.as_str().unwrap());
        self.has_cleared();
    }

    fn shows(&self, fault: &str, explanation: &[&str]) {
        self.inject(fault);
        self.browser.wait_to_see("#content .finding", explanation);
        self.browser.wait_to_see("#traces", &["order-1"]);
    }

    fn clears(&self, fault: &str) {
        self.press(fault, "Mended");
        self.has_cleared();
    }

    fn has_cleared(&self) {
        self.browser.wait_to_see("#content", &["None for this reason now"]);
        self.settles();
        assert_eq!([self.count("dropped"), self.count("aborted"), self.count("duplicates")], [1, 1, 0]);
    }

    fn duplicates_are_counted(&self) {
        self.inject("duplicate");
        wait_for("duplicates", || (self.count("duplicates") > 0).then_some(()));
        self.press("duplicate", "Mended");
        let script = "const column = all('th').findIndex(cell => cell.textContent == 'duplicates');
            return all('tbody tr').some(row => row.cells[column].textContent > 0)";
        assert_eq!(self.browser.run(script), true);
        self.later_orders_arrive_once();
    }

    fn drops_stay(&self) {
        self.inject("drop");
        wait_for("drops", || (self.count("dropped") > 1).then_some(()));
        self.browser.wait_to_see("#content .finding", &["Dropped", "enrich read it and wrote nothing", "Oldest trace"]);
        self.press("drop", "Mended");
        self.browser.wait_to_see("#fault-drop", &["they stay Dropped"]);
        self.later_orders_arrive_once();
        for key in self.demo.report("stuck_trace").only("reason", "dropped").lines("key") {
            let number: u64 = key.trim_start_matches("order-").parse().unwrap();
            assert!(number == 1006 || number.is_multiple_of(3), "{key} was not dropped");
        }
        assert!(self.count("dropped") > 1);
    }

    /// Presses the button, and follows the link under it.
    fn inject(&self, fault: &str) {
        self.browser.open(&self.demo.url("/"));
        self.press(fault, "On");
        self.browser.click(&format!("#fault-{fault} a"));
    }

    fn press(&self, fault: &str, state: &str) {
        self.browser.click(&format!("#press-{fault}"));
        self.browser.wait_to_see(&format!("#fault-{fault} [role=status]"), &[state]);
    }

    /// Until only the first reasons are left. On the way, a service that catches up may truly be late.
    fn settles(&self) {
        wait_for("only the first reasons", || {
            let reasons = Rows::of(&self.demo.json("/api/v1/stuck")).lines("service reason");
            let is_late = |reason: &str| ["lagging", "open-transaction"].iter().any(|late| reason.ends_with(late));
            assert!(reasons.iter().all(|reason| FROM_THE_START.contains(&&**reason) || is_late(reason)), "{reasons:?}");
            (reasons == FROM_THE_START).then_some(())
        });
    }

    /// Three orders in a row that are placed from now on arrive, each with one record on each topic.
    fn later_orders_arrive_once(&self) {
        let placed = self.demo.wait_until_quiet()["traces"].as_u64().unwrap();
        for number in 1002 + placed..1005 + placed {
            let records = wait_for("a later order to arrive", || {
                let found = self.demo.json(&format!("/api/v1/journeys?key=order-{number}"));
                let records = Rows::of(&found["journeys"]).nested("records");
                (records.nested("steps").lines("state") == ["done"; 3]).then_some(records)
            });
            records.are("service", &["checkout", "enrich", "ship"]);
        }
        self.settles();
    }

    /// A column of `delivery`, over all steps.
    fn count(&self, column: &str) -> u64 {
        self.demo.report("delivery").0.iter().map(|step| step[column].as_u64().unwrap()).sum()
    }
}
