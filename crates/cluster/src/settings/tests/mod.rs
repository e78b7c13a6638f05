mod files;
mod mistakes;

use super::*;

/// The addresses, or the error with the file's path replaced by `FILE`.
fn load(flag: Option<&str>, file: &[u8], overrides: &[&str], env: &[(&str, &str)]) -> String {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    let overrides: Vec<_> = overrides.iter().map(|pair| pair.to_string()).collect();
    let env = env.iter().map(|(k, v)| (k.to_string(), v.to_string()));
    match Settings::load(flag, Some(saved.path()), &overrides, env) {
        Ok(settings) => {
            let addresses = settings.bootstrap().iter().map(Address::to_string);
            addresses.collect::<Vec<_>>().join(" ")
        }
        Err(error) => error.to_string().replace(saved.path().to_str().unwrap(), "FILE"),
    }
}

const FIXTURES: &str = "src/settings/fixtures";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{FIXTURES}/{name}.properties")).unwrap()
}

/// In `overrides` and in errors, `~` stands for the folder of stores. Neither result may show a secret.
#[track_caller]
fn read(file: impl AsRef<[u8]>, overrides: &[&str]) -> Result<Settings, String> {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    let stores = format!("{FIXTURES}/stores");
    let overrides: Vec<_> = overrides.iter().map(|pair| pair.replace('~', &stores)).collect();
    let env = [("KAFKA_USER".to_owned(), "reader".to_owned())];
    let settings = Settings::load(None, Some(saved.path()), &overrides, env.into_iter());
    let printed = format!("{settings:?}");
    assert!(!printed.contains("hunter2") && !printed.contains("BEGIN"), "{printed}");
    settings.map_err(|error| error.to_string().replace(saved.path().to_str().unwrap(), "FILE").replace(&stores, "~"))
}

#[track_caller]
fn assert_starts(actual: String, expected: &str) {
    assert!(actual.starts_with(expected), "{actual}");
    assert!(!actual.contains("hunter2"), "{actual}");
}

#[test]
fn addresses_in_every_form() {
    for (given, expected) in [
        ("kafka", "kafka:9092"),
        (" a:1, b:2 ,", "a:1 b:2"),
        ("PLAINTEXT://a:1,internal://b_1/", "a:1 b_1:9092"),
        ("[::1]:19092,[::1],::1", "[::1]:19092 [::1]:9092 [::1]:9092"),
        ("[fe80::1%eth0]:1", "[fe80::1%eth0]:1"),
    ] {
        assert_eq!(load(Some(given), b"", &[], &[]), expected);
    }
}

#[test]
fn bad_addresses_are_explained() {
    for (given, expected) in [
        ("a:99999", r#"-b: the port in "a:99999" is not"#),
        ("a:0", "-b: the port in"),
        ("a:", "-b: the port in"),
        (":9092", r#"-b: ":9092" has no valid host"#),
        ("a:1;b:2", r#"-b: "a:1;b:2" has no valid host"#),
        ("me:hunter2@a:1", "-b: an address cannot hold a user name"),
        ("sasl_ssl://a:1", "-b: bootstrap.servers has SASL_SSL:// but the protocol is PLAINTEXT; set"),
        (",", "no broker address"),
    ] {
        assert_starts(load(Some(given), b"", &[], &[]), expected);
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = b"bootstrap.servers=file";
    let env = [("HOPLINE_KAFKA_BOOTSTRAP_SERVERS", "env"), ("HOME", "/")];
    let pair = ["metadata.broker.list=x"];
    assert_eq!(load(Some("b"), file, &pair, &env), "b:9092");
    assert_eq!(load(None, file, &pair, &env), "x:9092");
    assert_eq!(load(None, file, &[], &env), "env:9092");
    assert_eq!(load(None, file, &[], &[]), "file:9092");
    assert_starts(load(None, b"", &[], &[]), "no broker address");
}

#[test]
fn a_file_as_users_save_it() {
    let text = "\u{feff}Bootstrap.Servers = a\\:1,\\\r\n   b:2  \r\n\r\n# note\r\n\
                acks=all\r\nmy.own.key=1\r\nsecurity.protocol=plaintext \r\n";
    assert_eq!(load(None, text.as_bytes(), &[], &[]), "a:1 b:2");
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(load(None, &utf16, &[], &[]), "a:1 b:2");
}

#[test]
fn security_needs_a_protocol_and_plaintext_passes_over_it() {
    assert_starts(
        load(Some("a"), b"", &[], &[("HOPLINE_KAFKA_SASL_PASSWORD", "hunter2")]),
        "HOPLINE_KAFKA_SASL_PASSWORD: sasl.password has no effect without security.protocol; set that to",
    );
    assert_starts(
        load(Some("a"), b"", &["security.protocol=hunter2"], &[]),
        "-X: security.protocol must be PLAINTEXT,",
    );
    let file = b"sasl.password=hunter2\nssl.ca.location=/gone\nssl.crl.location=x\nsecurity.protocol=sasl_ssl\n";
    assert_eq!(load(Some("a"), file, &["security.protocol=PLAINTEXT"], &[]), "a:9092");
}

#[test]
fn typos_get_a_suggestion() {
    assert_eq!(
        load(Some("a"), b"", &["securty.protocol=SSL"], &[]),
        r#"-X: unknown setting "securty.protocol"; did you mean security.protocol?"#
    );
    assert_starts(
        load(None, b"", &[], &[("HOPLINE_KAFKA_BOOTSTRAP_SERVER", "a")]),
        "HOPLINE_KAFKA_BOOTSTRAP_SERVER: unknown setting",
    );
    assert_starts(load(Some("a"), b"", &["acks=1", "hunter2"], &[]), "-X takes KEY=VALUE, but argument 2");
    let injected = [("HOPLINE_KAFKA_SERVICE_PORT", "9092")];
    assert_eq!(load(Some("a"), b"", &["linger.ms=5"], &injected), "a:9092");
}
