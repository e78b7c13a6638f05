//! In each mode the broker's ACLs decide, though the gateway's own login may do anything.

use testbed::secured::Principal;

use super::*;

const DENIED: &str = "TopicAuthorizationFailed";

/// A topic, a principal that may use it, and one that may only see it.
fn cast() -> (String, Principal, Principal) {
    let topic = RIG.secured.scope(&["orders"], 1).name("orders");
    let [allowed, denied] = [(); 2].map(|()| RIG.secured.principal());
    RIG.secured.allow(&allowed, &[&format!("All Topic {topic}"), "Read Group echo-*"]);
    RIG.secured.allow(&denied, &[&format!("Describe Topic {topic}")]);
    (topic, allowed, denied)
}

fn mapping(name: &str, to: &Principal) -> String {
    let broker = format!("{{ mechanism = 'PLAIN', user = '{}', password = '{}' }}", to.name, to.password);
    format!("['{name}']\npassword = 's3cr3t-{name}'\nbroker = {broker}\n")
}

#[track_caller]
fn check_refused(gateway: &Gateway, properties: &str, topic: &str) {
    let said = write(gateway, properties, topic);
    assert!(said.contains("(Authentication failed: invalid credentials)"), "{said}");
}

fn records(topic: &str) -> i64 {
    Raw::connect(RIG.secured.kafka()).list_offset(topic, 0, -1).1
}

#[test]
fn replay_sends_the_clients_own_password_or_token() {
    let ((topic, allowed, denied), gateway) = (cast(), start(&[REPLAY, TLS]));
    for (who, expected) in [(&allowed, "None"), (&denied, DENIED)] {
        assert_eq!(write(&gateway, &password("PLAIN", &who.name, &who.password), &topic), expected);
        assert_eq!(write(&gateway, &token(&RIG.secured.token(&who.name, 600)), &topic), expected);
    }
    check_refused(&gateway, &password("PLAIN", &allowed.name, &denied.password), &topic);
    check_refused(&gateway, &token(&RIG.secured.token(&allowed.name, -60)), &topic);
    let said = write(&gateway, &password("SCRAM-SHA-256", ADMIN.name, ADMIN.password), &topic);
    assert!(said.contains("only OAUTHBEARER, PLAIN"), "{said}");
    assert_eq!(records(&topic), 2);
    wait_for_log(&gateway, "refused the login with OAUTHBEARER");

    // The routes that others have looked up tell a stranger nothing.
    let stranger = RIG.secured.principal();
    assert_eq!(write(&gateway, &password("PLAIN", &stranger.name, &stranger.password), &topic), DENIED);
}

#[test]
fn mapped_checks_a_login_and_sends_the_one_that_is_stored() {
    let (topic, allowed, denied) = cast();
    let stale = Principal { password: "s3cr3t-old".to_owned(), ..RIG.secured.principal() };
    let users = [mapping("ann", &allowed), mapping("bob", &denied), mapping("old", &stale)];
    let file = RIG.secured.write("users.toml", format!("\u{feff}{}", users.concat().replace('\n', "\r\n")));
    let gateway = start(&["identity = 'mapped'", EVERY_MECHANISM, TLS, &format!("users-file = '{file}'")]);
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        assert_eq!(write(&gateway, &password(mechanism, "ann", "s3cr3t-ann"), &topic), "None");
        assert_eq!(write(&gateway, &password(mechanism, "bob", "s3cr3t-bob"), &topic), DENIED);
        check_refused(&gateway, &password(mechanism, "ann", "s3cr3t-bob"), &topic);
        check_refused(&gateway, &password(mechanism, ADMIN.name, ADMIN.password), &topic);
    }
    check_refused(&gateway, &password("PLAIN", "old", "s3cr3t-old"), &topic);
    let [ann, bob, unlisted] = ["ann", "bob", ADMIN.name].map(|name| RIG.secured.token(name, 600));
    assert_eq!([&ann, &bob].map(|jwt| write(&gateway, &token(jwt), &topic)), ["None", DENIED]);
    let missigned = format!("{}.{}", ann.rsplit_once('.').unwrap().0, bob.rsplit_once('.').unwrap().1);
    for jwt in [unlisted, missigned, RIG.secured.token("ann", -60)] {
        check_refused(&gateway, &token(&jwt), &topic);
    }
    assert_eq!(records(&topic), 4);

    std::fs::write(&file, mapping("bob", &allowed)).unwrap();
    wait_for_log(&gateway, "reloaded the users file");
    check_refused(&gateway, &token(&ann), &topic);
    assert_eq!(write(&gateway, &token(&bob), &topic), "None");
}

#[test]
fn mapped_knows_a_client_by_its_certificate() {
    let (topic, allowed, denied) = cast();
    let users = users_file(&[mapping("CN=ann,O=Shop", &allowed), mapping("CN=bob,O=Shop", &denied)].concat());
    let gateway = start(&["identity = 'mapped'", TLS, "tls.client-ca = '{{dir}}/ca.pem'", &users]);
    RIG.librdkafka(&pointed_at(&gateway, &certificate("ann", "ca")), &topic).check_echo();
    assert_eq!(write(&gateway, &certificate("bob", "ca"), &topic), DENIED);
    for (client, logged) in [
        (certificate("admin", "ca"), "\"CN=admin,O=Shop\" is not in the users file"),
        (certificate("ann", "other-ca"), "its certificate is refused"),
        (format!("security.protocol=SSL\n{TRUST}"), "did not return a certificate"),
        (String::new(), "it does not speak TLS"),
    ] {
        write(&gateway, &client, &topic);
        wait_for_log(&gateway, logged);
    }
    assert_eq!(records(&topic), 1);
}

#[test]
fn shared_gives_whoever_logs_in_the_rights_of_the_gateway() {
    let (topic, allowed, _) = cast();
    let other = RIG.secured.scope(&["other"], 1).name("other");
    let own = RIG.fill(&password("PLAIN", &allowed.name, &allowed.password));
    let lines = ["identity = 'shared'", EVERY_MECHANISM, TLS, &users_file("admin.password = 's3cr3t'")];
    let gateway = start_at(RIG.secured.address(Listener::SaslSsl), &own, &lines);
    let client = password("SCRAM-SHA-512", "admin", "s3cr3t");
    assert_eq!([&topic, &other].map(|topic| write(&gateway, &client, topic)), ["None", DENIED]);
    check_refused(&gateway, &password("SCRAM-SHA-512", "admin", ADMIN.password), &topic);
    write(&gateway, &format!("security.protocol=SSL\n{TRUST}"), &topic);
    wait_for_log(&gateway, "before it had logged in");
    assert_eq!(records(&topic), 1);

    let unasked = RIG.run(&RIG.hopline(std::fs::read(&allowed.file).unwrap()), &["gateway", "--listen", "127.0.0.1:0"]);
    unasked.exits(2).says(&["[gateway.security]", "set `identity`"]);
}
