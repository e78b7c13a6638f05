//! The same rows through real Debezium and through the `debezium` layout.

use testbed::Debezium;

use super::*;

const ROWS: usize = 66;
const TABLE: &str = "CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype varchar(255) NOT NULL,
    aggregateid varchar(255) NOT NULL, type varchar(255), payload jsonb, part int, at timestamp NOT NULL DEFAULT now())";
const INSERT: &str = r#"
    INSERT INTO outbox (aggregatetype, aggregateid, type, payload)
    SELECT 'Order', 'key-' || n, 'Placed', jsonb_build_object('n', n) FROM generate_series(1, 60) n;
    INSERT INTO outbox (aggregatetype, aggregateid, type, payload, part) VALUES
        ('Order', '', NULL, NULL, NULL),
        ('Order', E'ü"\\/\t\x1f\x7f😀', 'é', '{"z": [], "a": null, "t": "\"\n😀", "f": 1.10}', NULL),
        ('Order', 'k', '', '"text"', 5), ('Order', 'k', 'x', '[]', 0), ('Order', '42', 'x', '7', NULL);
    INSERT INTO outbox (aggregatetype, aggregateid, type, payload) VALUES ('Order', 'gone', 'x', '{}');
    DELETE FROM outbox WHERE aggregateid = 'gone';
    UPDATE outbox SET type = 'updated' WHERE aggregateid = '42'"#;

#[test]
fn it_gives_the_same_records_and_takes_over_debeziums_slot() {
    let kafka = Kafka::shared();
    let worker = Debezium::start(&kafka, &["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]).unwrap();
    let json = "org.apache.kafka.connect.json.JsonConverter";
    let routed = [
        ("route.topic.regex", "(Or)(?<rest>.*)"),
        ("table.fields.additional.placement", "type:header:eventType,aggregatetype:header,part:partition"),
        ("table.field.event.timestamp", "at"),
        ("route.tombstone.on.empty.payload", "true"),
    ];
    for is_plain in [true, false] {
        let (db, [theirs, ours]) = (Postgres::shared().new_database(), ["theirs", "ours"].map(unique));
        let (suffix, end) = if is_plain { (".${routedByValue}", ".Order") } else { (".$1x${rest}", ".Orxder") };
        let topics = [&theirs, &ours].map(|prefix| format!("{prefix}{end}"));
        topics.iter().for_each(|topic| kafka.create_placed(topic, &vec![vec![1]; 12], &[]));
        let options = |prefix: &str| {
            let given = routed.iter().filter(|_| !is_plain).map(|(name, value)| (*name, value.to_string()));
            let all = given.chain([("route.topic.replacement", format!("{prefix}{suffix}"))]);
            Vec::from_iter(all.map(|(name, value)| (format!("transforms.outbox.{name}"), value)))
        };
        let rig = Rig { db, kafka: kafka.clone(), topic: topics[1].clone() };
        rig.db.run(TABLE);

        let mut settings = options(&theirs);
        for part in ["key", "value"].iter().filter(|_| !is_plain) {
            settings.extend([
                (format!("{part}.converter"), json.into()),
                (format!("{part}.converter.schemas.enable"), "false".into()),
            ]);
        }
        worker.connect(
            &rig.db.name,
            &rig.db,
            &Vec::from_iter(settings.iter().map(|(name, value)| (&**name, &**value))),
        );
        let mut hopline = rig.hopline().with(&["--layout", "debezium"]);
        for (name, value) in options(&ours) {
            hopline = hopline.with(&["--router", &format!("{name}={value}")]);
        }
        if !is_plain {
            hopline = hopline.with(&["--key-format", "json-string", "--value-format", "json-string"]);
        }
        hopline.run(&["outbox", "init"]).exits(0);
        let relay = relay_of(&hopline);
        rig.db.run(INSERT);

        let [expected, actual] = topics.each_ref().map(|topic| {
            let records = read(&kafka, topic, ROWS).into_iter();
            Vec::from_iter(
                records.map(|sent| Sent { timestamp_ms: if is_plain { 0 } else { sent.timestamp_ms }, ..sent }),
            )
        });
        assert_eq!((expected.len(), actual.len()), (ROWS, ROWS));
        expected.iter().zip(&actual).for_each(|(expected, actual)| assert_eq!(actual, expected));
        relay.stop().exits(0);
        assert_eq!(rig.db.value("SELECT count(*) FROM outbox"), "65", "Debezium leaves the rows too");

        let adopt = ["outbox", "init", "--reset", "--slot", &rig.db.name, "--publication", &rig.db.name];
        hopline.run(&adopt).exits(2).says(&["add --adopt"]);
        hopline.with(&["--adopt"]).run(&adopt).exits(2).says(&["is in use"]);
        worker.tell(&rig.db.name, "stop");
        rig.db
            .wait_until("NOT EXISTS (SELECT FROM pg_replication_slots WHERE active AND database = current_database())");
        rig.db.run("INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('Order', 'between', '1')");
        hopline.with(&["--adopt"]).run(&adopt).exits(0);
        let _relay = relay_of(&hopline);
        wait_for("the row between the two", || {
            rig.read(ROWS + 1).iter().any(|sent| text(&sent.key).contains("between")).then_some(())
        });
    }
}
