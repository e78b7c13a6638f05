//! What a run on Flink cannot show: the other dialect, and the settings of logins.

use std::time::Duration;

use hopline_cluster::Settings;

use super::*;
use crate::record::KeySecret;

const ROUTE: &str = r#""o'rd`ers": placed.v1 > "en'rich`; -- ${x}" > enriched|dlq! > ship"#;

fn options(route: &str) -> Options {
    Options { routes: vec![route.parse().unwrap()], ..Options::default() }
}

fn print(options: &Options, dialect: Dialect<'_>, topics: &[&str]) -> Result<String, JobError> {
    let mut survey = Survey::default();
    survey.selection.read = topics.iter().map(|topic| topic.to_string()).collect();
    let minute = Duration::from_secs(60);
    let timing = Timing {
        window: minute,
        from_ms: Some(1_000_000),
        lateness: minute,
        retention: minute,
        idle: minute,
        lag_max: None,
    };
    Job { options, survey: &survey, dialect, timing, prefix: crate::TOPIC_PREFIX }.sql()
}

fn apache(options: &Options, settings: &[&str], registry: Option<Registry<'_>>) -> Result<String, JobError> {
    let settings = Vec::from_iter(settings.iter().map(|pair| pair.to_string()));
    let kafka = Settings::load(Some("kafka:9092"), None, &settings, std::iter::empty()).unwrap();
    print(options, Dialect::Apache { jar: "/it's.jar", kafka: &kafka, registry }, &[])
}

#[track_caller]
fn has(sql: &str, texts: &[&str]) {
    for text in texts {
        assert!(sql.contains(text), "no {text} in\n{sql}");
    }
}

#[test]
fn names_stay_names() {
    let sql = apache(&options(ROUTE), &[], None).unwrap();
    has(&sql, &[r#""service":"en\u0027rich\u0060\u003b -- \u0024{x}""#, r"|placed\.v1|", "USING JAR '/it''s.jar'"]);
    assert!(!sql.contains("en'rich") && !sql.contains("o'rd"));
}

#[test]
fn the_first_window_is_whole_and_evidence_begins_a_deadline_before_it() {
    let sql = apache(&options("a > b[2m] > c"), &[], None).unwrap();
    has(&sql, &[r#""fromMs":960000"#, "pass --from 960000", "'scan.startup.timestamp-millis' = '840000'"]);
}

#[test]
fn every_secret_is_a_placeholder() {
    let scram =
        ["security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512", "sasl.username=o'b\"", "sasl.password=s3cr3t"];
    let oauth = [
        "security.protocol=SASL_SSL",
        "sasl.mechanism=OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url=https://login.invalid/token",
        "sasl.oauthbearer.client.id=tracer",
        "sasl.oauthbearer.client.secret=s3cr3t",
    ];
    let stores = concat!(env!("CARGO_MANIFEST_DIR"), "/../cluster/src/settings/fixtures/stores");
    let (chain, key) =
        (format!("ssl.certificate.location={stores}/client.pem"), format!("ssl.key.location={stores}/client.key"));
    let cases: [(&[&str], &str); 3] = [
        (&scram, r#"ScramLoginModule required username="o''b\"" password="${env:HOPLINE_KAFKA_SASL_PASSWORD}";'"#),
        (&oauth, r#"clientId="tracer" clientSecret="${env:HOPLINE_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET}";'"#),
        (
            &["security.protocol=SSL", &chain, &key],
            "'properties.ssl.keystore.key' = '${env:HOPLINE_KAFKA_SSL_KEYSTORE_KEY}'",
        ),
    ];
    for (settings, expected) in cases {
        let registry = Registry { url: "https://registry.invalid", has_login: true };
        let sql = apache(&options(ROUTE), settings, Some(registry)).unwrap();
        has(&sql, &[expected, "EnvVarConfigProvider", "user-info' = '${HOPLINE_SCHEMA_REGISTRY_LOGIN}'"]);
        assert!(!sql.contains("s3cr3t") && !sql.contains("PRIVATE KEY"), "{sql}");
    }
}

#[test]
fn confluent_cloud_gets_its_own_tables_and_the_same_functions() {
    let (options, topics) = (options(ROUTE), ["dlq", "enriched", "placed.v1"]);
    let confluent =
        |options: &Options, topics: &[&str]| print(options, Dialect::Confluent { artifact: "cfa-1" }, topics);
    let sql = confluent(&options, &topics).unwrap();
    has(
        &sql,
        &["ALTER TABLE `placed.v1` ADD", "USING JAR 'confluent-artifact://cfa-1'", "'value.format' = 'proto-registry'"],
    );
    assert!(!sql.contains("TEMPORARY") && !sql.contains("'connector'"), "{sql}");
    let graph = |sql: &str| sql[sql.find("VIEW hopline_facts").unwrap()..].replace("TEMPORARY ", "");
    let clock = format!("\n  UNION ALL\n{}", apache::TICKS);
    assert_eq!(graph(&sql), graph(&apache(&options, &[], None).unwrap()).replace(&clock, ""));

    assert!(matches!(confluent(&options, &topics[1..]), Err(JobError::NoDeadLetters(topic)) if topic == "dlq"));
    let hashing = Options { keys: Keys::Hashed(KeySecret::new(b"pepper")), ..options };
    assert!(matches!(confluent(&hashing, &topics), Err(JobError::NoSecret)));
}

#[test]
fn routes_that_flink_could_not_compile_are_refused() {
    let route = |steps: usize| String::from_iter((0..steps).map(|step| format!("t{step} > s{step} > "))) + "end";
    let many = |routes: usize| {
        let each = (0..routes).map(|number| route(10).replace('t', &format!("r{number}t")).parse().unwrap());
        Options { routes: each.collect(), ..Options::default() }
    };
    assert!(apache(&many(10), &[], None).is_ok());
    assert!(matches!(apache(&many(30), &[], None), Err(JobError::TooLong(_))));
}
