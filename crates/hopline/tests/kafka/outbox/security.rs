//! TLS and logins to Postgres, and ACLs in Kafka.

use testbed::Secured;

use super::*;

#[test]
fn each_sslmode_and_kind_of_login_works_and_no_password_is_shown() {
    const PASSWORD: &str = "s3cr3t /?@:'";
    let (files, mut postgres) = (Secured::shared().dir(), Postgres::start(&["fsync=off"]));
    let rig = Rig::on(&postgres, Kafka::shared()).set_up("cdc");
    rig.db.run(&format!(
        "CREATE ROLE scram SUPERUSER LOGIN PASSWORD $${PASSWORD}$$; CREATE ROLE admin SUPERUSER LOGIN;
         SET password_encryption = md5; CREATE ROLE old SUPERUSER LOGIN PASSWORD $${PASSWORD}$$"
    ));
    let (host, port) = rig.db.address.split_once(':').unwrap();
    let base = format!("host={host} port={port} dbname={}", rig.db.name);
    let status = |settings: &str| {
        let settings = format!("{base} {}", settings.replace('#', files.to_str().unwrap()));
        let answer =
            program().with_variable("PGPASSWORD", PASSWORD).run(&["outbox", "status", "--postgres", &settings]);
        assert!(!answer.stderr.contains("s3cr3t"), "{}", answer.stderr);
        answer
    };
    status("user=scram sslmode=require").exits(2).says(&["has no TLS"]);

    for (name, file) in [("server.crt", "broker.pem"), ("server.key", "broker.key"), ("root.crt", "ca.pem")] {
        postgres.write(name, std::fs::read(files.join(file)).unwrap());
    }
    postgres.write("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'\n");
    let rules = [
        "host all postgres # trust",
        "hostssl all scram # scram-sha-256",
        "host all old # md5",
        "hostssl all admin # cert",
    ];
    postgres.write("pg_hba.conf", rules.join("\n").replace('#', "127.0.0.1/32"));
    postgres.end(Signal::INT);
    postgres.restart();
    for settings in [
        "user=scram",
        "user=scram sslmode=require channel_binding=require",
        "user=scram sslmode=verify-full sslrootcert=#/ca.pem channel_binding=disable",
        "user=scram sslmode=verify-ca sslrootcert=#/ca.pem host=other.invalid hostaddr=127.0.0.1",
        "user=old sslmode=disable",
        "user=admin sslcert=#/client.pem sslkey=#/client.key",
    ] {
        status(settings).exits(0);
    }
    for (settings, cause) in [
        ("user=scram sslmode=disable", "pg_hba.conf"),
        ("user=scram password=s3cr3t-wrong", "check the user and the password"),
        ("user=scram sslmode=require sslrootcert=#/other-ca.pem", "is not trusted"),
        ("user=scram sslmode=verify-full", "is not trusted"),
        (
            "user=scram sslmode=verify-full sslrootcert=#/ca.pem host=other.invalid hostaddr=127.0.0.1",
            "hostname mismatch",
        ),
        ("user=scram sslmode=verify-ca sslrootcert=#/absent.pem", "sslrootcert"),
        ("user=old channel_binding=require", "needs TLS and a SCRAM password"),
        ("user=scram password=two s3cr3t", "single quotes"),
    ] {
        status(settings).exits(2).says(&[cause]);
    }

    // Only variables, with a password file as Windows saves it, and replication under TLS.
    let passwords = format!("\u{feff}# ours\r\n\r\n*:{port}:*:scram:{}\r\n", PASSWORD.replace(':', "\\:"));
    let (passwords, root) = (Secured::shared().write(&rig.db.name, passwords), files.join("ca.pem"));
    let variables = [("PGHOST", host), ("PGPORT", port), ("PGDATABASE", &rig.db.name), ("PGUSER", "scram")];
    let of_tls = [("PGPASSFILE", &*passwords), ("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", root.to_str().unwrap())];
    let hopline =
        variables.iter().chain(&of_tls).fold(program(), |hopline, (name, value)| hopline.with_variable(name, value));
    let _relay = relay_of(&hopline.with(&["-b", &rig.kafka.bootstrap]));
    rig.send(&["1"]);
    rig.expect(&["1"]);
}

#[test]
fn the_printed_acls_are_enough_and_a_refused_row_is_found_without_the_topics_settings() {
    let secured = Secured::shared();
    let (own, rig) = (secured.principal(), Rig::on(Postgres::shared(), secured.kafka().clone()));
    let [strict, closed] = ["strict", "closed"].map(unique);
    rig.kafka.create_placed(&strict, &[vec![1]], &[("cleanup.policy", "compact"), ("max.message.bytes", "1000")]);
    rig.kafka.create_placed(&closed, &[vec![1]], &[]);
    let hopline = program().with(&["-F", &own.file]);
    let outbox = hopline.with(&["--postgres", &rig.db.url()]);

    let refusal = outbox.run(&["outbox", "init"]).exits(2).says(&["kafka-topics.sh --create", "doctor --for outbox"]);
    assert!(refusal.stderr.contains(&rig.checkpoint_topic()));
    rig.kafka.create_placed(&rig.checkpoint_topic(), &[vec![1]], &[("cleanup.policy", "compact")]);
    let (route, principal) = (format!("{strict} > any"), format!("User:{}", own.name));
    let doctor = ["doctor", "--for", "outbox", "--route", &route, "--principal", &principal, "--format", "json"];
    secured.run_acls(&hopline.run(&doctor).rows().only("check", "acl").lines("detail").join("\n"));
    secured.allow(&own, &[&format!("Describe Topic {closed}")]);
    hopline.run(&doctor).exits(0);

    rig.db.run(&format!(
        "SELECT hopline_send(CASE n WHEN 90 THEN '{closed}' ELSE '{strict}' END, CASE WHEN n <> 30 THEN 'k' || n END,
            n || repeat(' ', CASE n WHEN 60 THEN 2000 ELSE 0 END)) FROM generate_series(1, 100) n"
    ));
    let _relay = relay_of(&outbox.with(&["--on-poison", "dead-letter", "--topic-grace", "1s"]));
    rig.await_empty();
    let poison = outbox.rows(&["outbox", "poison"]);
    for (id, cause) in [("30", "with no key"), ("60", "max.message.bytes"), ("90", "--operation Write")] {
        assert!(poison.only("id", id).one()["cause"].as_str().unwrap().contains(cause), "{poison:?}");
    }
    let values =
        Vec::from_iter(read(&rig.kafka, &strict, 97).iter().map(|sent| text(&sent.value).parse::<u32>().unwrap()));
    assert_eq!(values, Vec::from_iter((1..=100).filter(|n| n % 30 != 0)));
}
