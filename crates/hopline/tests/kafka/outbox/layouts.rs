//! What each layout sends.

use rdkafka::producer::FutureRecord;

use super::*;

in_both_modes!(the_hopline_layout_sends_every_byte_as_it_is, the_goharvest_layout_sends_as_librdkafka_would);

/// Its partition, key, value and headers after the id, with bytes escaped.
fn shown(sent: &Sent) -> String {
    let bytes =
        |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or("-".to_owned(), |bytes| format!("<{}>", bytes.escape_ascii()));
    let headers = sent.headers[1..].iter().map(|(name, value)| format!(" {name}={}", bytes(value)));
    format!("{} {} {}{}", sent.partition, bytes(&sent.key), bytes(&sent.value), String::from_iter(headers))
}

fn twelve_partitions(rig: Rig) -> Rig {
    Rig { topic: rig.kafka.spread_topic("wide", 12), ..rig }
}

fn the_hopline_layout_sends_every_byte_as_it_is(mode: &str) {
    let rig = twelve_partitions(Rig::new(mode));
    // What the application's sessions print must not matter.
    rig.db.run(&format!("ALTER DATABASE {} SET bytea_output = escape", rig.db.name));
    let calls = [
        "'21', 'ü\\x41'",
        r#"'abc', '\x00ff'::bytea, '{"b": null, "a": 1.50}'"#,
        r#"'foobar'::bytea, NULL, '[["h", "2"], ["id", "own"], ["h", ""]]'"#,
        r"'\xff'::bytea, ''::bytea, partition => 7",
        "NULL, 'no key', partition => 8, trace_context => '00-ab-cd-01'",
        "'', repeat('large', 100000), partition => 9",
    ];
    let ids = calls.map(|call| rig.db.value(&format!("SELECT hopline_send('{}', {call})", rig.topic)));
    let _relay = rig.lead(&["--compression", if mode == "poll" { "zstd" } else { "lz4" }]);
    rig.await_empty();
    let sent = rig.read(calls.len());
    let expected = [
        r"0 <21> <\xc3\xbc\\x41>",
        r"3 <abc> <\x00\xff> a=<1.50> b=-",
        "6 <foobar> - h=<2> id=<own> h=<>",
        r"7 <\xff> <>",
        "8 - <no key> traceparent=<00-ab-cd-01>",
        &format!("9 <> <{}>", "large".repeat(100_000)),
    ];
    assert_eq!(Vec::from_iter(sent.iter().map(shown)), expected);
    assert_eq!(
        Vec::from_iter(sent.iter().map(|sent| sent.headers[0].clone())),
        ids.map(|id| ("id".into(), Some(id.into())))
    );
}

fn the_goharvest_layout_sends_as_librdkafka_would(mode: &str) {
    let rig = twelve_partitions(Rig::bare());
    rig.db.run(
        "CREATE TABLE outbox (id bigserial PRIMARY KEY, create_time timestamptz NOT NULL DEFAULT now(),
            kafka_topic varchar(249) NOT NULL, kafka_key varchar(100) NOT NULL, kafka_value varchar(10000),
            kafka_header_keys text[] NOT NULL, kafka_header_values text[] NOT NULL, leader_id uuid)
         PARTITION BY HASH (id);
         CREATE TABLE even PARTITION OF outbox FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE odd PARTITION OF outbox FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
    );
    let insert = |values: &str| {
        let columns = "kafka_topic, kafka_key, kafka_value, kafka_header_keys, kafka_header_values";
        rig.db.run(&format!("INSERT INTO outbox ({columns}) SELECT '{}', {values}", rig.topic));
    };
    insert("'21', NULL, '{}', '{}'");
    rig.outbox(&["init", "--layout", "goharvest", "--mode", mode, "--existing-rows", "send"]).exits(0);
    insert(r#"'foobar', '', ARRAY['h', 'a,"b"', 'h', '{}'], ARRAY[NULL, 'NULL', '\ ', '']"#);
    insert("'uneven', 'v', '{a,b}', '{1}'");
    insert("'abc', 'v', '[5:5]={a}', '{1}'");
    insert("'key-' || n, 'many', '{}', '{}' FROM generate_series(1, 40) n");
    let mut relay = rig.lead(&["--layout", "goharvest", "--on-poison", "dead-letter"]);
    relay.await_text("row 3 of public.outbox is a dead letter: it has 2 header keys and 1 header values");
    rig.db.wait_until("NOT EXISTS (SELECT FROM outbox)");

    let (many, few): (Vec<_>, Vec<_>) = rig.read(43).into_iter().partition(|sent| text(&sent.value) == "many");
    let expected = ["4 <21> -", r#"5 <foobar> <> h=- a,"b"=<NULL> h=<\\ > {}=<>"#, "6 <abc> <v> a=<1>"];
    assert_eq!(Vec::from_iter(few.iter().map(shown)), expected);
    assert_eq!(Vec::from_iter(few.iter().map(|sent| sent.header("id"))), ["1", "2", "4"]);
    let librdkafka = rig.kafka.producer(&[]);
    assert_eq!(many.len(), 40);
    for sent in many {
        let record = FutureRecord::to(&rig.topic).key(sent.key.as_ref().unwrap()).payload("");
        assert_eq!(testbed::send(&librdkafka, record).0, sent.partition);
    }
}
