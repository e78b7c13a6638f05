//! Files that work with Kafka's own tools.

use std::os::unix::net::UnixStream;

use openssl::nid::Nid;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslVersion};
use openssl::x509::X509;

use super::*;

fn names(certificates: &[X509]) -> String {
    let name = |c: &X509| {
        let entry = c.subject_name().entries_by_nid(Nid::COMMONNAME).next().unwrap();
        String::from_utf8_lossy(entry.data().as_slice()).into_owned()
    };
    certificates.iter().map(name).collect::<Vec<_>>().join(">")
}

fn describe(settings: &Settings) -> String {
    let Security { tls, login } = settings.security();
    let mut words = vec![settings.security().protocol().to_owned()];
    if let Some(tls) = tls {
        words.extend(tls.roots.as_ref().map(|roots| format!("trusts {}", names(roots))));
        words.extend(tls.identity.as_ref().map(|identity| format!("is {}", names(&identity.chain))));
        words.extend((!tls.verify_host).then(|| "any-host".to_owned()));
        words.extend((!tls.verify_certificate).then(|| "any-certificate".to_owned()));
    }
    words.extend(login.iter().map(|login| login.mechanism().to_owned()));
    match login {
        Some(Login::Plain { user, password } | Login::Scram { user, password, .. }) => {
            words.push(format!("{user} {}", password.expose()));
        }
        Some(Login::OAuth { source: TokenSource::File(path), .. }) => words.push(path.display().to_string()),
        Some(Login::OAuth {
            source: TokenSource::ClientCredentials { url, client_id, secret, scope, roots, .. },
            extensions,
        }) => {
            let (secret, roots) = (secret.expose(), names(roots.as_deref().unwrap_or_default()));
            words.push(format!("{url} {roots} {client_id} {secret} {scope:?} {extensions:?}"));
        }
        None => {}
    }
    words.join(" ")
}

#[test]
fn every_form_reads_the_same_however_it_is_saved() {
    let oauth = r#"SASL_SSL OAUTHBEARER https://login.example/token ca reader hunter2 Some("kafka") [("logicalCluster", "lkc-1")]"#;
    for (name, expected) in [
        ("confluent-java", "SASL_SSL PLAIN KEY hunter2+/"),
        ("confluent-librdkafka", r"SASL_SSL PLAIN KEY hunter2\n#é"),
        ("event-hubs", "SASL_SSL PLAIN $ConnectionString Endpoint=sb://hub.example/;SharedAccessKey=hunter2="),
        ("scram", "SASL_PLAINTEXT SCRAM-SHA-512 reader hunter2\""),
        ("oauth-java", oauth),
        ("oauth-librdkafka", oauth),
        ("oauth-file", "SASL_PLAINTEXT OAUTHBEARER /run/my secrets/token"),
        ("java-jks", "SSL trusts ca is client>ca any-host"),
        ("java-pkcs12", "SSL trusts ca is client>ca"),
        ("java-pem", "SSL trusts ca is client"),
        ("librdkafka-tls", "SSL trusts ca is client any-host"),
        ("librdkafka-pkcs12", "SSL trusts ca is client>ca any-certificate"),
        ("providers", "SASL_PLAINTEXT SCRAM-SHA-256 reader@shop hunter2${HOME}"),
    ] {
        let clean = fixture(name);
        let spaced = clean.lines().map(|line| format!("{line}{}\n", if line.ends_with('\\') { "" } else { " \t\n" }));
        let windows = format!("\u{feff}# from C:\\users\r\n{}", clean.replace('\n', "\r\n"));
        for saved in [
            clean.clone().into_bytes(),
            clean.trim_end().replace("SASL_SSL", "sasl_ssl").replace("SCRAM-SHA", "scram-sha").into_bytes(),
            spaced.collect::<String>().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.into_bytes(),
            clean.chars().map(|c| u8::try_from(c).unwrap()).collect(),
        ] {
            assert_eq!(read(saved, &[]).map(|settings| describe(&settings)).as_deref(), Ok(expected), "{name}");
        }
    }
}

#[test]
fn stronger_sources_override_across_dialects() {
    for (name, overrides, expected) in [
        ("confluent-java", &["sasl.password=hunter2!"][..], "SASL_SSL PLAIN KEY hunter2!"),
        ("confluent-java", &["security.protocol=SSL", "ssl.ca.location=~/ca.der"], "SSL trusts ca"),
        ("java-pkcs12", &["ssl.ca.location=probe", "ssl.keystore.location="], "SSL"),
        ("java-pkcs12", &["ssl.keystore.location=~/open.p12", "ssl.keystore.password="], "SSL trusts ca is client>ca"),
        ("java-pem", &["ssl.key.location=~/des.key"], "SSL trusts ca is client"),
        ("java-pem", &["ssl.key.location=~/client.key"], "SSL trusts ca is client"),
    ] {
        assert_eq!(describe(&read(fixture(name), overrides).unwrap()), expected);
    }
}

#[test]
fn a_folder_of_certificates_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["ca.pem", "make.sh"] {
        std::fs::copy(format!("{FIXTURES}/stores/{name}"), folder.path().join(name)).unwrap();
    }
    let settings = read(fixture("java-pem"), &[&format!("ssl.ca.location={}", folder.path().display())]);
    assert_eq!(describe(&settings.unwrap()), "SSL trusts ca is client");
}

#[test]
fn jaas_follows_javas_tokenizer() {
    let jaas = jaas::Jaas::parse(r#"M /* x */ REQUIRED a = b 'c'='";//' d="\101\477\t\\\q" ; // end"#).unwrap();
    let options: Vec<_> = jaas.options.iter().map(|(name, value)| format!("{name} {value}")).collect();
    assert_eq!(options, ["a b", "c \";//", "d A'7\t\\q"]);
}

#[test]
fn versions_and_ciphers_are_honoured() {
    let (v2, v3) = (Some(SslVersion::TLS1_2), Some(SslVersion::TLS1_3));
    for (setting, versions, librdkafka) in [
        ("ssl.protocol=TLSv1.3", (None, None), None),
        ("ssl.protocol=TLSv1.2", (None, v2), None),
        ("ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1", (None, v2), None),
        ("ssl.enabled.protocols=TLSv1.3", (v3, None), Some("kPSK")),
        ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384", (v3, None), Some("kPSK")),
        ("ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", (None, v2), Some("ECDHE-RSA-AES256-GCM-SHA384")),
        ("ssl.cipher.suites=HIGH:!aNULL", (None, None), Some("HIGH:!aNULL")),
    ] {
        let algorithms = read(fixture("confluent-java"), &[setting]).unwrap().security.tls.unwrap().algorithms;
        assert_eq!((algorithms.oldest, algorithms.newest), versions, "{setting}");
        assert_eq!(algorithms.for_librdkafka().next().map(|(_, list)| list), librdkafka, "{setting}");
    }
}

#[test]
fn only_tls_1_3_holds_for_both_clients() {
    let tls = read(fixture("java-jks"), &["ssl.enabled.protocols=TLSv1.3"]).unwrap().security.tls.unwrap();
    let identity = tls.identity.unwrap();
    for (is_librdkafka, newest) in
        [false, true].into_iter().flat_map(|c| [(c, SslVersion::TLS1_2), (c, SslVersion::TLS1_3)])
    {
        let mut client = SslContext::builder(SslMethod::tls_client()).unwrap();
        if is_librdkafka {
            client.set_cipher_list(tls.algorithms.for_librdkafka().next().unwrap().1).unwrap();
        } else {
            tls.algorithms.apply(&mut client).unwrap();
        }
        let mut server = SslContext::builder(SslMethod::tls_server()).unwrap();
        server.set_private_key(&identity.key).unwrap();
        server.set_certificate(&identity.chain[0]).unwrap();
        server.set_max_proto_version(Some(newest)).unwrap();
        let (near, far) = UnixStream::pair().unwrap();
        let server = std::thread::spawn(move || Ssl::new(&server.build()).unwrap().accept(far).ok());
        let is_connected = Ssl::new(&client.build()).unwrap().connect(near).is_ok();
        server.join().unwrap();
        assert_eq!(is_connected, newest == SslVersion::TLS1_3);
    }
}

#[test]
fn settings_are_shown_and_named_as_they_were_written() {
    let file = fixture("confluent-java") + "a.hunter2\n";
    let settings = read(file, &["bootstrap.servers=b"]).unwrap();
    let shown: Vec<_> = settings.shown().iter().map(|s| format!("{} {} {}", s.key, s.value, s.used)).collect();
    assert_eq!(shown[..2], ["bootstrap.servers broker.example:9092 false", "security.protocol SASL_SSL true"]);
    assert_eq!(shown[3..5], ["sasl.jaas.config ******** true", "acks all false"]);
    assert_eq!(shown[7..9], ["basic.auth.user.info ******** false", "******** ******** false"]);
    assert_eq!(settings.dialect_name(Purpose::Roots), "ssl.truststore.location");
    assert!(settings.dialect_name(Purpose::Credentials).starts_with("sasl.jaas.config (/"));
    assert_eq!(settings.login_doubt(), None);
    assert_eq!(read(fixture("confluent-librdkafka"), &[]).unwrap().dialect_name(Purpose::Roots), "ssl.ca.location");
    let flagged = read(fixture("confluent-librdkafka"), &["sasl.mechanisms=SCRAM-SHA-256"]).unwrap();
    assert_eq!(flagged.dialect_name(Purpose::Mechanism), "sasl.mechanisms (-X)");
}
