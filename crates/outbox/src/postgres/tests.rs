use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::conninfo::{Conninfo, SslMode};
use super::pgoutput::{Item, Parser};

/// Its hosts, user, password and database.
fn read(text: &str, variables: &[(&str, &str)]) -> Result<String, String> {
    let variable = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
    let info = Conninfo::parse(text, variable).map_err(|error| error.to_string())?;
    let hosts = Vec::from_iter(info.hosts.iter().map(ToString::to_string)).join(",");
    Ok(format!(
        "{hosts} {} {} {}",
        info.user,
        info.password.as_ref().map_or("-", |secret| secret.expose()),
        info.database
    ))
}

#[test]
fn urls_pairs_and_variables_read_as_in_libpq() {
    let variables = [("PGUSER", "env"), ("PGPORT", "7"), ("PGDATABASE", "")];
    for (text, expected) in [
        ("", "localhost:7 env - env"),
        ("postgres://u:p%40%2F@h:1/d%20b", "h:1 u p@/ d b"),
        ("\u{feff}PostgreSQL://u:a@b@[::1]:2,h/d?target_session_attrs=any\r\n", "[::1]:2,h:5432 u a@b d"),
        ("postgres:///d?host=/run/pg&user=me@org", "/run/pg:7 me@org - d"),
        ("jdbc:postgresql://a,b/d?user=u&password=p", "a:7,b:7 u p d"),
        (r"Host = h password='a \'b\\ ://' dbname=x\ y", r"h:7 env a 'b\ :// x y"),
    ] {
        assert_eq!(read(text, &variables).as_deref(), Ok(expected), "{text}");
    }
    let mode = |text| Conninfo::parse(text, |name| (name == "PGUSER").then(|| "u".to_owned())).unwrap().ssl_mode;
    let modes = ["", "postgres://h?ssl=true", "sslmode=Verify-CA", "sslrootcert=system"].map(mode);
    assert_eq!(modes, [SslMode::Prefer, SslMode::VerifyFull, SslMode::VerifyCa, SslMode::VerifyFull]);
}

#[test]
fn a_mistake_is_named_and_never_quoted() {
    for (text, cause) in [
        ("postgres://u:s3/cr3t@h/d", "write / as %2F"),
        ("postgres://u:s3?cr3t@h/d", "write / as %2F"),
        ("postgres://u:s@3cr3t/x@h/d", "write / as %2F"),
        ("postgres://u:s3cr3t", "not a number"),
        ("mysql://u:s3cr3t@h", "begins postgres://"),
        ("s3cr3t", "expected postgres://"),
        ("password='s3cr3t", "not closed"),
        ("password=a s3cr3t=b", "not known"),
        ("sslmod=require", "did you mean sslmode"),
        ("sslmode=yes", "sslmode is disable"),
        ("service=s3cr3t", "not supported"),
        ("host=a,b,c port=1,2", "one for each host"),
    ] {
        let error = read(text, &[("PGUSER", "u")]).unwrap_err();
        assert!(error.contains(cause) && !error.contains("cr3t"), "{text}: {error}");
    }
}

fn data(message: &[u8]) -> Bytes {
    [&b"w"[..], &[0; 24], message].concat().into()
}

/// Table 7, whose one column has a domain over bytea.
fn parser() -> Parser {
    let mut parser = Parser::new(7);
    for message in [&b"Y\0\0\x40\0\0bytea\0"[..], b"R\0\0\0\x07s\0t\0d\0\x01\0c\0\0\0\x40\0\xff\xff\xff\xff"] {
        assert!(matches!(parser.parse(data(message)), Some(Item::Other)));
    }
    parser
}

const INSERT: &[u8] = b"I\0\0\0\x07N\0\x01t\0\0\0\x04\\xff";

#[test]
fn an_insert_is_read_whole_or_not_at_all() {
    let Some(Item::Insert(row)) = parser().parse(data(INSERT)) else { panic!("no insert") };
    assert_eq!(row.bytes(0), Ok(Some(vec![255].into())));
    assert!((0..INSERT.len()).all(|length| parser().parse(data(&INSERT[..length])).is_none()));
    assert!(matches!(parser().parse(data(b"I\0\0\0\x08")), Some(Item::Other)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_insert_never_gives_a_cell_outside_it(at in 0..INSERT.len(), byte: u8) {
        let mut damaged = INSERT.to_vec();
        damaged[at] = byte;
        if let Some(Item::Insert(row)) = parser().parse(data(&damaged)) {
            prop_assert_eq!(row.cell(0).is_some(), row.cells[0].is_some());
        }
    }
}
