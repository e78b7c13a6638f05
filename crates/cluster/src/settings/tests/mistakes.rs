//! Each mistake has a message of its own.

use hopline_runtime::Secret;
use hopline_runtime::tls::Store;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each row is a fixture, a line to add to it, and the start of the error.
#[track_caller]
fn check(table: &str) {
    for row in table.trim().lines() {
        let [name, line, expected] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else { panic!("{row}") };
        let file = fixture(name) + &line.replace('~', &format!("{FIXTURES}/stores")).replace('␣', " ");
        assert_starts(read(file, &[]).map(drop).expect_err(row), expected);
    }
}

#[test]
fn stores() {
    check(
        r"
        java-jks | ssl.keystore.password=hunter22 | FILE line 8: ssl.keystore.password is not the password of ~/client.jks (it overrides another value on line 5)
        java-jks | ssl.truststore.password=hunter22␣ | FILE line 8: ssl.truststore.password is not the password of ~/trust.jks (the white space
        java-jks | ssl.key.password=hunter2 | FILE line 8: ssl.key.password is not the password of the key in ~/client.jks
        java-jks | ssl.key.password= | FILE line 4: ssl.keystore.location names ~/client.jks, which has a key with its own password; set ssl.key.password
        java-jks | ssl.key.location=~/ca.pem | FILE line 8: ssl.key.location names ~/ca.pem, which holds no private key
        java-jks | ssl.ca.location=/home/me@corp/ca.pem | FILE line 8: ssl.ca.location names /home/me@corp/ca.pem, which cannot
        java-jks | ssl.truststore.location=~/gone | FILE line 8: ssl.truststore.location names ~/gone, which cannot be read: No such file
        java-jks | ssl.truststore.location=~/make.sh | FILE line 8: ssl.truststore.location names ~/make.sh, which is not a PEM, DER, PKCS12 or JKS
        java-jks | ssl.ca.location=~/client.key | FILE line 8: ssl.ca.location names ~/client.key, which holds no certificate
        java-jks | ssl.keystore.location=x ssl.key.password=hunter2 | FILE line 8: ssl.keystore.location names ********, which cannot be read
        java-pkcs12 | ssl.keystore.password=hunter22 | FILE line 9: ssl.keystore.password is not the password of ~/legacy.p12
        java-pkcs12 | ssl.keystore.password=hunter2\u0000 | FILE line 9: ssl.keystore.password holds a NUL
        java-pkcs12 | ssl.truststore.password= | FILE line 4: ssl.truststore.location names ~/trust.p12, which needs a password; set ssl.truststore.password
        librdkafka-tls | ssl.key.password=hunter2 | FILE line 8: ssl.key.password is not the password of the key in ssl.key.pem
        librdkafka-tls | ssl.key.location=~/other.key | FILE line 4: ssl.certificate.location names ~/client.pem, which is not for the key in ssl.key.location (FILE line 8)
        librdkafka-tls | ssl.certificate.location=~/expired.pem | FILE line 8: ssl.certificate.location names ~/expired.pem, which holds a certificate that expired on
        librdkafka-tls | ssl.certificate.location= | FILE line 5: ssl.key.pem gives PEM text that holds no certificate; set ssl.certificate.location
        librdkafka-tls | ssl.key.pem=-----BEGIN PRIVATE KEY----- | FILE line 8: ssl.key.pem is not whole PEM text
        librdkafka-tls | ssl.key.location=-----BEGIN hunter2 | FILE line 8: ssl.key.location takes the path of a file",
    );
}

#[test]
fn what_hopline_lacks_is_refused_by_name() {
    check(
        r#"
        kerberos | | FILE line 1: security.protocol needs sasl.mechanism: without it Kafka's clients use Kerberos
        kerberos | sasl.mechanism=gssapi | FILE line 4: sasl.mechanism asks for Kerberos (GSSAPI)
        kerberos | sasl.mechanism=PLAIN | FILE line 3: sasl.jaas.config asks for Kerberos (Krb5LoginModule)
        aws-iam | | FILE line 2: sasl.mechanism asks for AWS IAM
        aws-iam | sasl.mechanism=OAUTHBEARER | FILE line 4: sasl.client.callback.handler.class asks for software.amazon.
        scram | sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required tokenauth=true; | FILE line 7: sasl.jaas.config asks for a delegation token
        oauth-file | sasl.login.callback.handler.class=com.example.Mine | FILE line 7: sasl.login.callback.handler.class asks for com.example.Mine
        oauth-file | sasl.oauthbearer.token.endpoint.url= | FILE line 3: sasl.mechanism needs sasl.oauthbearer.token.endpoint.url
        oauth-file | sasl.oauthbearer.token.endpoint.url=https://a:hunter2@b.example | FILE line 7: sasl.oauthbearer.token.endpoint.url must be
        oauth-file | sasl.oauthbearer.extensions=a=b\u0001c | FILE line 7: sasl.oauthbearer.extensions must give
        java-jks | ssl.crl.location=list.pem | FILE line 8: ssl.crl.location is a security setting that hopline cannot honour; remove it
        java-jks | ssl.keystore.type=PKCS11 | FILE line 8: ssl.keystore.type asks for PKCS11
        java-jks | ssl.enabled.protocols=TLSv1.1 | FILE line 8: ssl.enabled.protocols leaves neither
        java-jks | ssl.cipher.suites=NONSENSE | FILE line 8: ssl.cipher.suites is not a list
        java-jks | ssl.truststore.locaton=x | FILE line 8: ssl.truststore.locaton is not a setting that hopline knows; did you mean ssl.truststore.location?
        providers | config.providers.env.class=com.example.Vault | FILE line 8: sasl.jaas.config needs the provider com.example.Vault
        providers | config.providers.env.param.allowlist.pattern=KAFKA | FILE line 8: sasl.jaas.config refers to the variable "KAFKA_USER", which config.providers
        providers | config.providers.file.param.allowed.paths=~ | FILE line 8: sasl.jaas.config refers to "src/settings/fixtures/secrets.properties", which is outside
        providers | sasl.password=${env:GONE} | FILE line 11: sasl.password refers to the variable "GONE", which is not set"#,
    );
}

#[test]
fn ambiguous_lines_are_named() {
    check(
        r#"
        scram | sasl.jaas.config=M required \␣ | cannot read the settings in FILE: line 7 has a space after its last backslash
        scram | sasl.jaas.config=M required password="hunter2" | FILE line 7: sasl.jaas.config does not end with a semicolon
        scram | sasl.jaas.config=M required password="hunter2; | FILE line 7: sasl.jaas.config has a quote that is never closed
        scram | sasl.jaas.config=M required password="a"hunter2"; | FILE line 7: sasl.jaas.config has an option that is not
        scram | sasl.jaas.config=M required password=“hunter2”; | FILE line 7: sasl.jaas.config has a curly quote
        scram | sasl.jaas.config= | FILE line 3: sasl.mechanism needs sasl.username, or username=
        java-jks | ssl.truststore.location=C:\users\me.jks | cannot read the settings in FILE: line 8 has a \u
        java-jks | ssl.truststore.location=C:\me.jks | FILE line 8: ssl.truststore.location names C:me.jks, which cannot be read: No such file or directory (os error 2) (a backslash"#,
    );
    let utf16: Vec<_> = fixture("scram").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_starts(read(utf16, &[]).unwrap_err(), "cannot read the settings in FILE: it is binary, or UTF-16");
}

#[test]
fn a_refused_login_can_say_what_is_doubtful() {
    for (line, expected) in [
        ("sasl.password=hunter2 ", "line 6): the white space around it was dropped"),
        ("sasl.password=hunter2", "line 6): it overrides another value on line 5"),
        ("sasl.password='hunter2'", "line 6): the quotes around it count"),
        ("sasl.password=${file:a:b}", "since config.providers does not name it"),
    ] {
        let settings = read(fixture("confluent-librdkafka") + line, &[]).unwrap();
        assert!(settings.login_doubt().unwrap().contains(expected), "{:?}", settings.login_doubt());
    }
}

#[test]
fn only_a_duplicate_with_another_value_is_warned_of() {
    let file = "bootstrap.servers=a\nbootstrap.servers=a\nacks=0\nacks=1\nbootstrap.servers=b\n";
    let settings = read(file, &["bootstrap.servers=c"]).unwrap();
    let [warning] = settings.warnings() else { panic!("{:?}", settings.warnings()) };
    assert!(warning.ends_with("line 5: bootstrap.servers overrides another value on line 2"), "{warning}");
}

#[test]
fn what_java_lets_pass_is_warned_of() {
    let jaas = |protocol: &str| fixture("oauth-java").replace("scope=", &format!("ssl.protocol={protocol} scope="));
    for (file, expected) in [
        ("bootstrap.servers=a\nsecurity.protocl=SSL".to_owned(), "line 2: security.protocl is passed over; did you"),
        (jaas("TLSv1.2"), "line 7: ssl.protocol in sasl.jaas.config is passed over"),
        (fixture("java-jks").replace("client.jks", "trust.jks"), "so no client certificate is sent"),
    ] {
        let settings = read(file, &[]).unwrap();
        assert!(matches!(settings.warnings(), [warning] if warning.contains(expected)), "{:?}", settings.warnings());
    }
    for file in [jaas("SSL"), fixture("confluent-java")] {
        assert!(read(file, &[]).unwrap().warnings().is_empty());
    }
}

#[test]
fn a_secret_that_runs_into_its_key_is_not_shown() {
    for line in
        ["sasl.passwordhunter2", "sasl.password-hunter2==", "sasl.pasword\"hunter2\"", "ssl.key.passwordhunter2=x"]
    {
        let printed = format!("{:?}", read(fixture("confluent-java") + line, &[]));
        assert!(!printed.contains("hunter2"), "{printed}");
    }
    assert_starts(read("", &["hunter2=="]).unwrap_err(), "-X takes KEY=VALUE, but argument 1");
    assert_starts(read("", &["sasl.passwordhunter2=="]).unwrap_err(), "-X: sasl.password… has no effect");
}

#[test]
fn a_damaged_jks_store_is_an_error() {
    let whole = std::fs::read(format!("{FIXTURES}/stores/client.jks")).unwrap();
    let password = Secret::new("hunter2");
    for at in 0..whole.len() {
        assert!(Store::open(&whole[..at], None).is_err(), "cut at {at}");
        let mut changed = whole.clone();
        changed[at] ^= 0xff;
        assert!(Store::open(&changed, Some(&password)).is_err(), "changed at {at}");
        // With no password, a change to a name or a date goes unnoticed, but this one never opens the key.
        assert!(Store::open(&changed, None).and_then(|store| store.key(Some(&password))).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn jaas_values_survive_both_layers_of_escapes(password in r#"[a-z0-7 "'\\;=/*#$é😀]{1,12}"#) {
        let quoted = password.replace('\\', r"\\\\").replace('"', r#"\\""#);
        let settings = read(fixture("confluent-java").replace("'hunter2+/'", &format!("\"{quoted}\"")), &[]).unwrap();
        prop_assert_eq!(settings.security.login, Some(Login::Plain { user: "KEY".to_owned(), password: password.into() }));
    }
}
