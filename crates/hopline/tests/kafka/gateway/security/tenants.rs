//! Tenants with equal topic names, on the stand-in for KoP. Nothing retries, so one wrong route fails a test.

use super::kop::Kop;
use super::*;

const OWN: &str =
    "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=gateway\nsasl.password=token:proxy";

/// Each client writes in turn, twice over, with all of them connected.
fn take_turns(gateway: &Gateway, logins: &[&str]) -> Vec<String> {
    let connect = |login: &&str| {
        let mut raw = Raw::connect(gateway.kafka());
        assert_eq!(log_in(&mut raw, "PLAIN", login).error_code, 0);
        assert_eq!(raw.metadata("orders", false).error_code, 0);
        raw
    };
    let mut clients: Vec<_> = logins.iter().map(connect).collect();
    let mut round =
        || Vec::from_iter(clients.iter_mut().map(|raw| error_name(raw.try_produce("orders", None, plain(1)).0)));
    let first = round();
    assert_eq!(round(), first);
    first
}

#[track_caller]
fn check_refused(gateway: &Gateway, login: &str) {
    let answer = log_in(&mut Raw::connect(gateway.kafka()), "PLAIN", login);
    assert_eq!(error_name(answer.error_code), "SaslAuthenticationFailed");
}

#[test]
fn the_proxy_role_acts_for_each_principal_in_its_tenant() {
    let users = users_file(
        "ann = { password = 'a', tenant = 'shop' }
        bob = { password = 'b', tenant = 'bank' }
        cy = { password = 'c' }
        guest = { password = 'g', tenant = 'shop' }
        proxy = { password = 'p' }",
    );
    let kop = Kop::start();
    let gateway = start_at(&kop.address(), OWN, &["identity = 'kop-proxy'", "mechanisms = ['PLAIN']", &users]);
    let answers = take_turns(&gateway, &["\0ann\0a", "\0bob\0b", "\0cy\0c", "\0guest\0g"]);
    assert_eq!(answers, ["None", "None", "None", "TopicAuthorizationFailed"]);
    let round = ["ann wrote to shop/orders", "bob wrote to bank/orders", "cy wrote to public/orders"];
    assert_eq!(*kop.writes.lock().unwrap(), round.repeat(2));
    check_refused(&gateway, "\0ann\0b");
    check_refused(&gateway, "\0proxy\0p");
}

#[test]
fn a_replayed_user_name_is_the_tenant() {
    let kop = Kop::start();
    let gateway = start_at(&kop.address(), OWN, &["identity = 'replay'", "mechanisms = ['PLAIN']", "tenants = true"]);
    assert_eq!(take_turns(&gateway, &["\0shop\0token:ann", "\0bank\0token:ann"]), ["None"; 2]);
    assert_eq!(*kop.writes.lock().unwrap(), ["ann wrote to shop/orders", "ann wrote to bank/orders"].repeat(2));
    check_refused(&gateway, "\0shop\0no token");
}
