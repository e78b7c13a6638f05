use hopline_cluster::Settings;

use super::*;

const OPEN: &[&str] = &[];
const SASL: &[&str] =
    &["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", "sasl.username=g", "sasl.password=p"];

fn settings(own: &[&str]) -> Settings {
    let own: Vec<_> = own.iter().map(ToString::to_string).collect();
    Settings::load(Some("127.0.0.1:1"), None, &own, std::iter::empty()).unwrap()
}

fn options(lines: &str) -> Options {
    toml::from_str(&lines.replace("; ", "\n")).unwrap()
}

#[test]
fn no_setting_is_passed_over_and_no_login_is_shared_unasked() {
    for (own, lines, said) in [
        (OPEN, "", "Ok(Shared)"),
        (OPEN, "tls.certificate = 'c'", "Ok(Shared)"),
        (SASL, "identity = 'shared'", "Ok(Shared)"),
        (SASL, "identity = 'replay'; mechanisms = ['plain']", "Ok(Replay)"),
        (SASL, "", "set `identity`"),
        (OPEN, "tls.certificate = 'c'; tls.client-ca = 'a'", "cannot tell them apart"),
        (SASL, "identity = 'mapped'; users-file = 'u'", "needs clients to log in"),
        (OPEN, "identity = 'replay'; mechanisms = ['PLAIN']", "SASL listener"),
        (SASL, "identity = 'replay'; mechanisms = ['SCRAM-SHA-256']", "can be replayed"),
        (SASL, "identity = 'replay'; tls.certificate = 'c'; tls.client-ca = 'a'", "can be replayed"),
        (SASL, "identity = 'replay'; mechanisms = ['PLAIN']; users-file = 'u'", "remove `users-file`"),
        (SASL, "identity = 'shared'; mechanisms = ['PLAIN']", "`users-file` is needed"),
        (SASL, "identity = 'shared'; mechanisms = ['OAUTHBEARER']", "need each other"),
        (OPEN, "users-file = 'u'", "no effect"),
        (OPEN, "session = '1h'", "no effect"),
        (OPEN, "tenants = true", "remove `tenants`"),
    ] {
        let result = options(lines).check(settings(own).security()).map_err(|error| error.to_string());
        assert!(format!("{result:?}").contains(said), "{lines}: {result:?}");
    }
}

#[test]
fn a_name_cannot_choose_its_tenant() {
    let users = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&users, "['spiffe://a/b']\ntenant = 'shop'").unwrap();
    let lines = format!("identity = 'kop-proxy'; mechanisms = ['PLAIN']; users-file = {:?}", users.path());
    let guard = Guard::new(&options(&lines), &settings(SASL)).unwrap();
    let tenant = |name: &str| guard.grant(Some(name.to_owned())).ok()?.identity.tenant.clone();
    assert_eq!(["spiffe://a/b", "ann"].map(|name| tenant(name).unwrap()), ["shop", ""]);
    assert_eq!(["ann/bank", "ann\0token:x"].map(tenant), [None, None]);
}

#[test]
fn a_token_that_names_nobody_is_renewed_only_by_itself() {
    let guard = Guard::new(&options("identity = 'replay'; mechanisms = ['OAUTHBEARER']"), &settings(SASL)).unwrap();
    let mut grant = guard.replay_token("opaque", "first");
    assert!(grant.renew(guard.replay_token("opaque", "first")).is_ok());
    assert!(matches!(grant.renew(guard.replay_token("other", "second")), Err(Refusal::Unsure)));
}
