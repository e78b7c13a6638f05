//! Names, and mistakes. Each is named with the statement that mends it, and the tests run that statement.

use hopline_outbox::{InitOptions, Options, Outbox, RelayOptions};

use super::*;

/// Runs what an error ends in.
#[track_caller]
fn mend(rig: &Rig, answer: Answer, cause: &str) {
    let stderr = answer.exits(2).says(&[cause]).stderr;
    rig.db.run(stderr.rsplit_once(" run ").unwrap().1);
}

#[test]
fn outboxes_of_one_name_share_a_cluster_and_init_can_be_run_twice() {
    let first = Rig::new("cdc");
    let second = Rig { db: Postgres::shared().new_database(), ..first.clone() }.set_up("cdc");
    first.db.run(r#"CREATE SCHEMA "Sales""#);
    let odd = [r#""Sales"."Out ""box"" {state}'; --""#, r#""Sales"."Events""#];
    for (table, mode) in odd.iter().zip(["cdc", "poll"]) {
        assert!(
            first.outbox(&["init", "--table", table, "--mode", mode]).exits(0).stdout.contains("created the table")
        );
        assert_eq!(first.outbox(&["init", "--table", table]).exits(0).stdout, "it is set up already\n");
    }
    // As a shell leaves it.
    let relays =
        [first.lead(&[]), second.lead(&[]), first.lead(&["--table", odd[0]]), first.lead(&["--table", "Sales.Events"])];
    for (count, (rig, function)) in (1..).zip([
        (&first, "hopline_send"),
        (&second, "hopline_send"),
        (&first, r#""Sales".hopline_send"#),
        (&first, r#""Sales"."hopline_send_Events""#),
    ]) {
        rig.db.run(&format!("SELECT {function}('{}', 'k', '{count}')", rig.topic));
        rig.read(count);
    }
    first.expect(&["1", "2", "3", "4"]);
    relays.into_iter().for_each(|relay| assert!(!relay.stop().exits(0).stderr.contains("WARN")));
    first.outbox(&["run", "--mode", "poll"]).exits(2).says(&["is set up with --layout hopline --mode cdc", "--reset"]);
}

#[test]
fn a_missing_table_column_or_index_is_named_with_its_statement() {
    let rig = Rig::bare();
    rig.outbox(&["run"]).exits(2).says(&["there is no table public.hopline_outbox; run `hopline outbox init`"]);
    mend(&rig, rig.outbox(&["init", "--table", "app.outbox"]), "no such schema");
    rig.outbox(&["init", "--table", "a.b.c"]).exits(2).says(&["is no table name"]);
    rig.outbox(&["init", "--layout", "debezium", "--mode", "poll"]).exits(2).says(&["use --mode cdc"]);
    rig.outbox(&["init", "--router", "route.by.feild=x"]).exits(2).says(&["did you mean route.by.field"]);
    rig.outbox(&["init", "--slot", "s"]).exits(2).says(&["need --mode cdc"]);

    let init = || rig.outbox(&["init", "--layout", "goharvest"]);
    mend(&rig, init(), "there is no table public.outbox");
    rig.outbox(&["status", "--table", "outbox"]).exits(2).says(&["is not set up"]);
    for (damage, cause) in [
        ("ALTER TABLE outbox DROP kafka_header_keys", "has no column kafka_header_keys"),
        ("ALTER TABLE outbox DROP CONSTRAINT outbox_pkey", "may repeat"),
        ("ALTER SEQUENCE outbox_id_seq CACHE 10", "not drawn in order"),
        ("ALTER TABLE outbox SET UNLOGGED", "a crash would empty"),
    ] {
        rig.db.run(damage);
        mend(&rig, init(), cause);
    }
    init().exits(0);

    // Under a running relay.
    let relay = rig.lead(&["--table", "outbox"]);
    let insert =
        format!("INSERT INTO outbox (create_time, kafka_topic, kafka_key) VALUES (now(), '{}', 'k')", rig.topic);
    rig.db.run(&format!("ALTER TABLE outbox ALTER kafka_header_values DROP NOT NULL, DROP kafka_value; {insert}"));
    mend(&rig, relay.ended(), "has no column kafka_value");
    rig.db.run("CREATE RULE keep AS ON DELETE TO outbox DO INSTEAD NOTHING");
    for _ in 0..2 {
        rig.spawn(&["--table", "outbox"]).ended().exits(2).says(&["would be sent again; drop the trigger or rule"]);
    }
    rig.expect(&["-"]);
}

#[test]
fn a_missing_privilege_or_wal_level_is_named_with_its_statement() {
    let rig = Rig::new("cdc");
    let user = rig.db.name.clone();
    rig.db.run(&format!("CREATE ROLE {user} LOGIN; ALTER TABLE hopline_outbox ENABLE ROW LEVEL SECURITY"));
    let hopline = program().with(&[
        "--postgres",
        &rig.db.url().replace("postgres@", &format!("{user}@")),
        "-b",
        &rig.kafka.bootstrap,
    ]);
    for cause in
        ["GRANT SELECT ON public.hopline_outbox_state", "GRANT SELECT, DELETE ON public.hopline_outbox", "REPLICATION"]
    {
        mend(&rig, hopline.run(&["outbox", "run"]), cause);
    }
    let _relay = relay_of(&hopline);
    rig.send(&["1"]);
    rig.await_empty();
    rig.expect(&["1"]);
    rig.db.run("CREATE SCHEMA own");
    mend(&rig, hopline.run(&["outbox", "init", "--table", "own.outbox"]), "cannot create tables");
    hopline
        .run(&["outbox", "init", "--table", "own.outbox", "--mode", "cdc"])
        .exits(2)
        .says(&["run CREATE PUBLICATION"]);
    hopline.run(&["outbox", "init", "--table", "own.outbox"]).exits(0);

    let stock = Postgres::start(&["wal_level=replica", "fsync=off"]);
    let rig = Rig { db: stock.new_database(), ..rig };
    rig.outbox(&["init", "--mode", "cdc"]).exits(2).says(&["ALTER SYSTEM SET wal_level = logical", "--mode poll"]);
    rig.outbox(&["init"]).exits(0);
    rig.db.run("DROP TABLE hopline_outbox");
    rig.outbox(&["init"]).exits(2).says(&["was dropped; to begin anew, add --reset"]);
    rig.outbox(&["init", "--reset"]).exits(0);

    let starred = Postgres::start(&["synchronous_standby_names=*", "synchronous_commit=local", "fsync=off"]);
    let rig = Rig { db: starred.new_database(), ..rig };
    rig.outbox(&["init", "--mode", "cdc"]).exits(2).says(&["a * in synchronous_standby_names"]);
}

#[test]
fn the_state_of_format_1_is_relayed_and_a_later_one_is_refused() {
    let rig = Rig::bare();
    let stored = std::fs::read_to_string(testbed::workspace_dir().join("crates/outbox/formats/1/dump.sql")).unwrap();
    rig.db.run(&stored.replace("TOPIC", &rig.topic).replace("0123456789abcdef", &rig.db.name[3..]));
    rig.outbox(&["init", "--moved"]).exits(0);
    rig.outbox(&["poison", "retry", "1"]).exits(0);
    let relay = rig.lead(&[]);
    rig.await_empty();
    rig.expect(&["waiting", "dead"]);
    relay.stop().exits(0);
    rig.db.run("UPDATE hopline_outbox_state SET format = 2");
    rig.outbox(&["run"]).exits(2).says(&["has format 2, which needs a newer hopline"]);
}

#[test]
fn the_library_relays_within_an_application() {
    let rig = Rig::bare();
    let outbox = Outbox::new(Options::new(rig.db.url())).unwrap();
    let kafka = hopline_outbox::Kafka::new([("bootstrap.servers", &*rig.kafka.bootstrap)]).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(outbox.init(&InitOptions::default(), Some(&kafka))).unwrap();
    rig.send(&["1"]);
    assert_eq!(runtime.block_on(outbox.status()).unwrap().backlog_rows, Some(1));

    let relay = hopline_outbox::Relay::new(outbox.clone(), kafka, RelayOptions::default());
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let running = runtime.spawn(async move { relay.run(async { drop(stopped.await) }).await });
    rig.expect(&["1"]);
    drop(stop);
    runtime.block_on(running).unwrap().unwrap();
    assert_eq!(runtime.block_on(outbox.status()).unwrap().backlog_rows, Some(0));
}
