//! What principals with some of the rights are told about one pipeline.

use std::sync::LazyLock;

use hopline_cluster::access::{Name, Right};
use hopline_isotope::format::MARKER_TOPIC;
use hopline_journey::{Options, rights};
use testbed::secured::Principal;
use testbed::{Answer, Hopline, Record, Rows, Scope, Secured, Serve, now_ms, wait_for};

use super::HOPLINE;

const ROUTE: &str = "@placed > @enrich > @enriched|@rejected! > @total > @summed > @ship";
const SERVICES: [&str; 3] = ["enrich", "total", "ship"];
const VERDICT: &str = "key waiting_for reason";
/// `total` also wrote nothing for order 4, which its changelog excuses.
const TRUTH: [&str; 4] =
    ["order-1 enrich dropped", "order-2 enrich no-output", "order-3 enrich dead-lettered", "order-6 ship lagging"];

struct Pipeline {
    scope: Scope,
    /// Names each service's group, so that the rights are narrow.
    config: String,
    required: Vec<Right>,
}

static PIPELINE: LazyLock<Pipeline> = LazyLock::new(Pipeline::seed);

impl Pipeline {
    fn seed() -> Pipeline {
        let secured = Secured::shared();
        let topics = ["placed", "placed-retry-5000", "enriched", "rejected", "summed", "total-sums-changelog"];
        let scope = secured.scope(&topics, 1).with_markers();
        let start_ms = now_ms() - 1_800_000;
        let placed = scope.service("intake").send_all((0..7).map(|order| Record::order(order, "placed", 0, start_ms)));
        let (enrich, total) = (scope.service("enrich"), scope.service("total"));
        enrich.send_all([placed[2].onto("placed-retry-5000", 5), placed[3].onto("rejected", 5)]);
        let enriched = enrich.send_all([0, 4, 5, 6].map(|order| placed[order].onto("enriched", 10)));
        total.send_all([0, 2, 3].map(|index| enriched[index].onto("summed", 10)));
        enrich.mark(&placed[0], start_ms + 1);
        scope.flush_markers();
        for (group, topic, offset) in
            [("enrich", "placed", 7), ("total", "enriched", 4), ("ship", "summed", 2), ("stranger", "rejected", 1)]
        {
            scope.kafka.commit(&scope.name(group), &[(&scope.name(topic), 0, offset)]);
        }

        let options = Options {
            routes: vec![ROUTE.replace('@', &scope.name("")).parse().unwrap()],
            marker_topic: scope.name(MARKER_TOPIC),
            groups: SERVICES.map(|service| (scope.name(service), scope.name(service))).into(),
            ..Options::default()
        };
        let groups: String = options.groups.keys().map(|name| format!("{name} = '{name}'\n")).collect();
        let (route, markers) = (&options.routes[0], &options.marker_topic);
        let config = format!("routes = ['{route}']\nmarker-topic = '{markers}'\ndeadline = '1s'\n[groups]\n{groups}");
        let required = rights(&options).into_iter().filter(|need| !need.optional).map(|need| need.right).collect();
        Pipeline { config: secured.write("hopline.toml", config), scope, required }
    }

    fn bare(&self, user: &Principal) -> Hopline {
        Hopline::new(HOPLINE).prefixed(&self.scope.name("")).with(&["-F", &user.file])
    }

    fn of(&self, user: &Principal) -> Hopline {
        self.bare(user).with(&["--config", &self.config])
    }

    fn text(&self, right: &Right) -> String {
        right.to_string().replace(&self.scope.name(""), "")
    }

    /// A user with every required right but those that read as one of `missing`.
    fn user_without(&self, missing: &[&str]) -> Principal {
        let user = Secured::shared().principal();
        let kept = self.required.iter().filter(|right| !missing.contains(&self.text(right).as_str()));
        let kept: Vec<String> = kept.map(acl).collect();
        assert_eq!(kept.len() + missing.len(), self.required.len(), "{missing:?}");
        Secured::shared().allow(&user, &Vec::from_iter(kept.iter().map(String::as_str)));
        user
    }

    fn allow(&self, user: &Principal, right: &str) {
        Secured::shared().allow(user, &[&right.replace('@', &self.scope.name(""))]);
    }

    fn deny(&self, user: &Principal, right: &str) {
        Secured::shared().deny(user, &[&right.replace('@', &self.scope.name(""))]);
    }
}

fn acl(Right { resource, name, operation }: &Right) -> String {
    match name {
        Name::Literal(name) => format!("{operation:?} {resource:?} {name}"),
        Name::Prefixed(prefix) => format!("{operation:?} {resource:?} {prefix}*"),
        Name::Any => format!("{operation:?} {resource:?} *"),
    }
}

fn stuck(hopline: &Hopline) -> Answer {
    hopline.run(&["report", "stuck_trace", "--format", "json"])
}

/// The commands that `doctor` prints for the rights that `command` cannot do without.
pub fn printed(hopline: &Hopline, user: &Principal, command: &str) -> String {
    let principal = format!("User:{}", user.name);
    let doctor = hopline.run(&["doctor", "--for", command, "--principal", &principal, "--format", "json"]).exits(1);
    doctor.rows().only("check", "acl").lines("detail").join("\n")
}

/// Expects exit code 2, `right` by name, and no verdict but true ones and `unknown`. Returns the unknown ones.
#[track_caller]
fn unknown_for_want_of(hopline: &Hopline, right: &str) -> Vec<String> {
    let rows = stuck(hopline).exits(2).says(&[&format!("grant {right}\n")]).rows();
    for verdict in rows.lines(VERDICT) {
        assert!(TRUTH.contains(&verdict.as_str()) || verdict.ends_with("unknown"), "without {right}: {verdict}");
    }
    let unknown = rows.only("reason", "unknown");
    for detail in unknown.lines("detail") {
        assert!(detail.ends_with(right), "without {right}: {detail}");
    }
    unknown.lines("key waiting_for")
}

#[test]
fn the_printed_acls_are_enough_for_every_command() {
    let (pipeline, user) = (&*PIPELINE, Secured::shared().principal());
    let unprefixed = Hopline::new(HOPLINE).with(&["-F", &user.file, "--config", &pipeline.config]);
    let commands = printed(&unprefixed, &user, "report");
    for command in ["trace", "routes", "serve"] {
        assert_eq!(printed(&unprefixed, &user, command), commands);
    }
    assert!(!commands.contains('*'), "{commands}");
    Secured::shared().run_acls(&commands);
    unprefixed.run(&["doctor", "--for", "report"]).exits(0);

    let fixed = ["--now", &now_ms().to_string(), "--from", "start"].map(str::to_owned);
    let fixed = fixed.each_ref().map(String::as_str);
    let (ours, all) = (pipeline.of(&user), pipeline.scope.on_brokers(HOPLINE).with(&["--config", &pipeline.config]));
    let (ours_fixed, all_fixed) = (ours.with(&fixed), all.with(&fixed));
    let columns = "trace_id key last_topic offset waiting_for stuck_for_ms reason";
    all.report("stuck_trace").are(VERDICT, &TRUTH);
    assert_eq!(ours_fixed.report("stuck_trace").lines(columns), all_fixed.report("stuck_trace").lines(columns));
    for report in ["delivery", "latency", "topology", "bipartite_topology", "coverage"] {
        assert_eq!(ours.report(report), all.report(report), "{report}");
    }
    for command in [&["trace", "--key", "order-2"][..], &["routes"]] {
        assert_eq!(ours_fixed.rows(command), all_fixed.rows(command), "{command:?}");
    }
    let serve = Serve::start(&ours);
    wait_for("the true verdicts", || (serve.report("stuck_trace").lines(VERDICT) == TRUTH).then_some(()));
    assert_eq!(serve.status()["coverage"]["problems"], serde_json::json!([]));
}

#[test]
fn the_rights_are_enough_with_no_named_groups_and_with_no_routes() {
    let (secured, scope) = (Secured::shared(), &PIPELINE.scope);
    let named = |text: &str| text.replace('@', &scope.name(""));
    let base = Options { marker_topic: scope.name(MARKER_TOPIC), ..Options::default() };
    for (flags, options) in [
        (["--route", ROUTE], Options { routes: vec![named(ROUTE).parse().unwrap()], ..base.clone() }),
        (["--topics", "@.*"], Options { topics: Some(named("@.*").parse().unwrap()), ..base.clone() }),
    ] {
        let user = secured.principal();
        let acls = Vec::from_iter(rights(&options).iter().filter(|need| !need.optional).map(|need| acl(&need.right)));
        secured.allow(&user, &Vec::from_iter(acls.iter().map(String::as_str)));
        let ours = PIPELINE.bare(&user).with(&["--marker-topic", &options.marker_topic]).with(&flags);
        let all = scope.on_brokers(HOPLINE).with(&flags);
        assert_eq!(ours.report("stuck_trace").lines(VERDICT), all.report("stuck_trace").lines(VERDICT), "{flags:?}");
        assert_eq!(ours.report("delivery"), all.report("delivery"), "{flags:?}");
    }
}

#[test]
fn each_required_right_is_needed_and_named() {
    let pipeline = &*PIPELINE;
    let (enrich, total) = (["order-1 enrich", "order-2 enrich"], "order-4 total");
    let markers = format!("Read on topic {MARKER_TOPIC}");
    let cases: [(&str, &[&str]); 10] = [
        ("Read on topics prefixed placed", &[]),
        ("Read on topics prefixed enriched", &["order-1 enrich", "order-2 enrich", "order-4 enrich"]),
        ("Read on topic rejected", &["order-1 enrich", "order-2 enrich", "order-3 enrich"]),
        ("Read on topic summed", &["order-0 total", "order-4 total", "order-5 total", "order-6 total"]),
        (&markers, &enrich),
        ("Describe on topics prefixed enrich-", &enrich),
        ("Describe on topics prefixed total-", &[total]),
        ("Describe on group enrich", &enrich),
        ("Describe on group total", &[total]),
        ("Describe on group ship", &["order-0 ship", "order-5 ship", "order-6 ship"]),
    ];
    assert_eq!(cases.len(), pipeline.required.len());
    for (right, expected) in cases {
        let user = pipeline.user_without(&[right]);
        // The topic itself is the first thing that its prefix hides.
        let named =
            if right.starts_with("Read") { right.replace("topics prefixed", "topic") } else { right.to_owned() };
        assert_eq!(unknown_for_want_of(&pipeline.of(&user), &named), expected, "without {right}");
    }
}

#[test]
fn a_hidden_retry_topic_is_no_drop_in_any_command() {
    let (pipeline, right) = (&*PIPELINE, "Read on topics prefixed placed");
    let user = pipeline.user_without(&[right]);
    pipeline.allow(&user, "Read Topic @placed");
    let hopline = pipeline.of(&user);
    assert_eq!(unknown_for_want_of(&hopline, right), ["order-1 enrich", "order-2 enrich"]);
    let journey = hopline.run(&["trace", "--key", "order-2"]).exits(2).says(&[right]).stdout;
    assert!(journey.contains("unknown") && !journey.contains("dropped"), "{journey}");
    hopline.run(&["routes"]).exits(2).says(&[right]);

    // Seeing that it is there is not enough, and reading that one topic is.
    pipeline.allow(&user, "Describe Topic @placed*");
    assert_eq!(unknown_for_want_of(&hopline, "Read on topic placed-retry-5000"), ["order-1 enrich", "order-2 enrich"]);
    pipeline.allow(&user, "Read Topic @placed-retry-5000");
    stuck(&hopline).exits(0).rows().are(VERDICT, &TRUTH);
}

#[test]
fn describe_alone_shows_a_topic_or_group_that_cannot_be_read() {
    let pipeline = &*PIPELINE;
    let user = pipeline.user_without(&["Read on topic rejected", "Describe on group ship"]);
    pipeline.allow(&user, "Describe Cluster");
    pipeline.allow(&user, "Describe Topic @rejected");
    let hopline = pipeline.of(&user);
    let answer = stuck(&hopline).exits(2).says(&["grant Read on topic rejected\n", "grant Describe on group ship\n"]);
    assert_eq!(answer.rows().lines("reason"), ["unknown"; 6]);

    // `stranger` is still listed and refused.
    pipeline.allow(&user, "Read Topic @rejected");
    pipeline.allow(&user, "Describe Group @ship");
    stuck(&hopline).exits(0).rows().are(VERDICT, &TRUTH);
}

#[test]
fn without_routes_any_hidden_topic_may_hold_the_output() {
    let (pipeline, user) = (&*PIPELINE, Secured::shared().principal());
    let markers = format!("@{MARKER_TOPIC}");
    for right in ["Read Topic @placed", "Read Topic @enriched", &format!("Read Topic {markers}"), "Describe Group *"] {
        pipeline.allow(&user, right);
    }
    let everything = pipeline.bare(&user).with(&["--marker-topic", &markers]);
    everything.run(&["routes"]).exits(2).says(&["grant Read on every topic\n"]);
    let ours = everything.with(&["--topics", "@.*"]);
    let right = "Read on topics prefixed ";
    assert_eq!(unknown_for_want_of(&ours, right), ["order-1 enrich", "order-2 enrich", "order-3 enrich"]);
    pipeline.allow(&user, "Read Topic @*");
    stuck(&ours).exits(0).rows().only("reason", "dropped").are("key", &["order-1"]);
}

#[test]
fn what_is_absent_is_told_from_what_is_hidden() {
    let (pipeline, user) = (&*PIPELINE, Secured::shared().principal());
    pipeline.allow(&user, "Read Topic @*");
    let config = format!("[groups]\nlate = '{}'\n", pipeline.scope.name("never-started"));
    let config = Secured::shared().write("hopline.toml", config);
    let hopline = pipeline.bare(&user).with(&["--marker-topic", "@none", "--config", &config]);
    let late = hopline.with(&["--route", "@rejected > late"]);
    assert_eq!(unknown_for_want_of(&late, "Describe on group never-started"), ["order-3 late"]);
    pipeline.allow(&user, "Describe Group @never-started");
    stuck(&late).exits(0).rows().are(VERDICT, &["order-3 late no-consumer"]);

    stuck(&hopline.with(&["--route", "@rejectd > late"])).exits(2).says(&["did you mean rejected?"]);
    pipeline.deny(&user, "Describe Topic @rejected");
    pipeline.deny(&user, "Read Topic @rejected");
    let answer = stuck(&late).exits(2).says(&["grant Read on topic rejected\n"]);
    assert!(!answer.stderr.contains("there is no topic"), "{}", answer.stderr);
}

#[test]
fn serve_follows_rights_as_they_come_and_go() {
    let pipeline = &*PIPELINE;
    let user = pipeline.user_without(&["Read on topic rejected", "Describe on group ship"]);
    let serve = Serve::start(&pipeline.of(&user));
    let settles = |verdicts: &[&str], missing: &[&str]| {
        wait_for(&format!("{verdicts:?} without {missing:?}"), || {
            let stored = Rows::of(&serve.json("/api/v1/stuck")).lines("service reason traces");
            for verdict in serve.report("stuck_trace").lines(VERDICT) {
                assert!(TRUTH.contains(&verdict.as_str()) || verdict.ends_with("unknown"), "{verdict}");
            }
            let problems = serve.status()["coverage"]["problems"].clone();
            let is_named = |right: &&str| problems.to_string().contains(&format!("grant {right}\""));
            let is_told = missing.iter().all(is_named) && missing.is_empty() == (problems == serde_json::json!([]));
            (stored == verdicts && is_told).then_some(())
        })
    };
    settles(&["enrich unknown 3", "ship unknown 3"], &["Read on topic rejected", "Describe on group ship"]);
    pipeline.allow(&user, "Read Topic @rejected");
    pipeline.allow(&user, "Describe Group @ship");
    let enrich = ["enrich dead-lettered 1", "enrich dropped 1", "enrich no-output 1"];
    settles(&[&enrich[..], &["ship lagging 1"]].concat(), &[]);

    // Brokers now leave this topic out of its group's offsets, as if the group had never read it.
    pipeline.deny(&user, "All Topic @summed");
    settles(&[&enrich[..], &["ship unknown 1"]].concat(), &["Read on topic summed"]);
    pipeline.deny(&user, "Describe Group @enrich");
    settles(&["enrich dead-lettered 1", "enrich unknown 2", "ship unknown 1"], &["Describe on group enrich"]);
}

#[test]
fn publishing_names_the_rights_that_it_lacks_and_begins_once_it_has_them() {
    let (pipeline, user) = (&*PIPELINE, PIPELINE.user_without(&[]));
    let flags = ["--publish-reports", "json", "--report-prefix", "hopline_report_@"];
    let serve = Serve::start(&pipeline.of(&user).with(&flags));
    let export = || serve.status()["exports"][0].clone();
    let says = |text: &str| wait_for(text, || export()["problem"].as_str()?.contains(text).then_some(()));
    says("hopline_report_delivery: Kafka denies access; grant what `hopline doctor --for publish-reports` prints");
    pipeline.allow(&user, "Read Topic hopline_report_@*");
    says("grant Create on topics prefixed hopline_report_; or create each report's topic yourself");
    Secured::shared().run_acls(&printed(&pipeline.of(&user), &user, "publish-reports"));
    pipeline.allow(&user, "Create Topic hopline_report_@*");
    wait_for("rows", || (export()["sent"] != 0 && export()["problem"].is_null()).then_some(()));
}

#[test]
fn the_printed_acls_are_enough_for_the_demo() {
    let (secured, user) = (Secured::shared(), Secured::shared().principal());
    let hopline = Hopline::new(HOPLINE).with(&["-F", &user.file]);
    secured.run_acls(&printed(&hopline, &user, "demo"));
    let mut demo = Serve::demo(&hopline.with(&["-b", secured.address(testbed::secured::Listener::SaslSsl)]));
    wait_for("the demo's first reasons", || {
        let reasons = Rows::of(&demo.json("/api/v1/stuck")).lines("service reason");
        (reasons == ["enrich dead-lettered", "enrich dropped", "ship aborted"]).then_some(())
    });
    assert_eq!(demo.status()["coverage"]["problems"], serde_json::json!([]));
    demo.stop().exits(0).says(&["deleting the demo's topics"]);
}

#[test]
fn doctor_tells_each_kind_of_right_without_using_it() {
    let (secured, user) = (Secured::shared(), Secured::shared().principal());
    let doctor = PIPELINE.of(&user).with(&["--for", "report,demo", "--format", "json"]);
    let statuses = |rights: &[&str]| -> Vec<String> {
        let rows = doctor.run(&["doctor"]).exits(1).rows();
        rights.iter().flat_map(|right| rows.only("subject", right).lines("status")).collect()
    };
    let rights = [
        "Read on topic rejected",
        "Describe on group ship",
        "Write on topics prefixed hopline-demo-",
        "Delete on groups prefixed hopline-demo-",
        "Write on transactional ids prefixed hopline-demo-",
        "Describe on the cluster",
    ];
    assert_eq!(statuses(&rights), ["failed", "failed", "failed", "failed", "failed", "skipped"]);
    PIPELINE.allow(&user, "Describe Topic @rejected");
    PIPELINE.allow(&user, "Describe Group @ship");
    secured.allow(&user, &["Write Topic hopline-demo-*", "Describe Cluster", "Describe TransactionalId *"]);
    assert_eq!(statuses(&rights), ["failed", "ok", "ok", "failed", "unknown", "ok"]);
}
