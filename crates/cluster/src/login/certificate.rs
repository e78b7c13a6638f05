//! A certificate's names and dates as text.

use std::net::IpAddr;

use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::x509::{GeneralNameRef, X509NameRef, X509Ref};

/// The attributes that RFC 2253 writes by name.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];
const BMP_STRING: u8 = 0x1e;
const T61_STRING: u8 = 0x14;

/// In the form of RFC 2253, which is a principal's name to a broker with no mapping rules.
pub fn distinguished(name: &X509NameRef) -> String {
    let der = name.to_der().unwrap_or_default();
    let parts = elements(&der).flat_map(|name| elements(name.content));
    let part = |set: Element<'_>| elements(set.content).filter_map(attribute).collect::<Vec<_>>().join("+");
    let mut parts: Vec<_> = parts.map(part).collect();
    parts.reverse();
    parts.join(",")
}

/// The hosts that it is for, or its subject if it lists none.
pub fn hosts(certificate: &X509Ref) -> Vec<String> {
    let host = |name: &GeneralNameRef| {
        let Some(bytes) = name.ipaddress() else { return name.dnsname().map(str::to_owned) };
        let ip = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
        ip.ok().map(|ip| ip.to_string())
    };
    match certificate.subject_alt_names() {
        Some(names) => names.iter().filter_map(host).collect(),
        None => vec![distinguished(certificate.subject_name())],
    }
}

pub fn date(time: &Asn1TimeRef) -> String {
    let Ok(since) = Asn1Time::from_unix(0).and_then(|epoch| epoch.diff(time)) else { return time.to_string() };
    hopline_runtime::text::time((i64::from(since.days) * 86_400 + i64::from(since.secs)) * 1000)
}

pub fn has_expired(certificate: &X509Ref) -> bool {
    Asn1Time::days_from_now(0).is_ok_and(|now| certificate.not_after() < now)
}

/// OpenSSL's bindings give neither an attribute's encoding nor which attributes form a set, and the name needs both.
struct Element<'a> {
    whole: &'a [u8],
    content: &'a [u8],
}

fn elements(mut der: &[u8]) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || {
        let (start, length) = match usize::from(*der.get(1)?) {
            short @ ..0x80 => (2, short),
            long => (long - 0x7e, der.get(2..long - 0x7e)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))),
        };
        let (whole, rest) = der.split_at_checked(start.checked_add(length)?)?;
        der = rest;
        Some(Element { whole, content: &whole[start..] })
    })
}

fn attribute(pair: Element<'_>) -> Option<String> {
    let mut pair = elements(pair.content);
    let (id, value) = (dotted(pair.next()?.content), pair.next()?);
    let Some((_, keyword)) = KEYWORDS.iter().find(|(known, _)| *known == id) else {
        return Some(format!("{id}=#{}", hex::encode(value.whole)));
    };
    let text = match value.whole[0] {
        BMP_STRING => {
            let units = value.content.as_chunks().0.iter().map(|unit| u16::from_be_bytes(*unit));
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        T61_STRING => value.content.iter().copied().map(char::from).collect(),
        _ => String::from_utf8_lossy(value.content).into_owned(),
    };
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let escaped = text.char_indices().flat_map(|(at, c)| {
        let is_special = ",=+<>#;\"\\".contains(c) || !inner.contains(&at);
        is_special.then_some('\\').into_iter().chain([c])
    });
    Some(format!("{keyword}={}", escaped.collect::<String>()))
}

fn dotted(id: &[u8]) -> String {
    let arcs = id.split_inclusive(|byte| byte & 0x80 == 0);
    let mut arcs = arcs.map(|arc| arc.iter().fold(0, |sum, byte| sum << 7 | u128::from(byte & 0x7f)));
    let first = arcs.next().unwrap_or_default();
    let root = (first / 40).min(2);
    [root, first - root * 40].into_iter().chain(arcs).map(|arc| arc.to_string()).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use openssl::x509::X509NameBuilder;

    use super::*;

    #[test]
    fn a_name_is_spelt_as_java_spells_it() {
        let mut name = X509NameBuilder::new().unwrap();
        for (field, value) in [("DC", "com"), ("O", "Müller, Inc. #1"), ("emailAddress", "a@b"), ("CN", " a b ")] {
            name.append_entry_by_text(field, value).unwrap();
        }
        let expected = r"CN=\ a b\ ,1.2.840.113549.1.9.1=#1603614062,O=Müller\, Inc. \#1,DC=com";
        assert_eq!(distinguished(&name.build()), expected);
    }
}
