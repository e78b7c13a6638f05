//! The `ssl.*` settings.

use openssl::ssl::{SslContext, SslMethod, SslVersion, cipher_name};

use super::merged::{Given, Merged};
use super::{Algorithms, Tls, keys, stores};
use crate::Error;

pub fn read(merged: &Merged) -> Result<Tls, Error> {
    merged.refuse_others(&["ssl.", "enable.ssl.", "security.providers"])?;
    Ok(Tls {
        roots: stores::roots(merged.get(&keys::ROOTS)?, merged.get(&[stores::TRUST_PASSWORD])?)?,
        identity: stores::identity(merged)?,
        verify_host: verify_host(merged)?,
        verify_certificate: merged.switch("enable.ssl.certificate.verification")?.unwrap_or(true),
        algorithms: algorithms(merged)?,
    })
}

fn verify_host(merged: &Merged) -> Result<bool, Error> {
    let Some(given) = merged.get(&[keys::HOST_CHECK])? else {
        return Ok(merged.unresolved(keys::HOST_CHECK).is_none());
    };
    match given.value.to_ascii_lowercase().as_str() {
        "https" => Ok(true),
        "" | "none" => Ok(false),
        _ => Err(given.error("must be https, or else none or empty to leave host names unchecked")),
    }
}

fn algorithms(merged: &Merged) -> Result<Algorithms, Error> {
    let mut algorithms = Algorithms::default();
    // As in Java, the list of versions overrules `ssl.protocol`, which only names the newest.
    let listed = merged.get(&["ssl.enabled.protocols"])?;
    if let Some(given) = listed.or(merged.get(&["ssl.protocol"])?) {
        let has = |name: &str| given.list().any(|item| item.eq_ignore_ascii_case(name));
        let is_any = given.key == "ssl.protocol" && allows_both_versions(&given);
        algorithms.keep_versions(is_any || has("TLSv1.2"), is_any || has("TLSv1.3"), &given)?;
    }
    if let Some(given) = merged.get(&["ssl.cipher.suites"])? {
        if given.list().all(|name| name.starts_with("TLS_") || name.starts_with("SSL_")) && !given.value.contains(':') {
            java_ciphers(&mut algorithms, &given)?;
        } else {
            algorithms.ciphers_1_2 = Some(given.value.clone());
        }
        algorithms.check(&given)?;
    }
    if let Some(given) = merged.get(&["ssl.curves.list"])? {
        algorithms.curves = Some(given.value.clone());
        algorithms.check(&given)?;
    }
    if let Some(given) = merged.get(&["ssl.sigalgs.list"])? {
        algorithms.signatures = Some(given.value.clone());
        algorithms.check(&given)?;
    }
    Ok(algorithms)
}

/// Of a value of `ssl.protocol`.
pub fn allows_both_versions(protocol: &Given) -> bool {
    ["TLSv1.3", "TLS", "SSL", "Default"].iter().any(|name| name.eq_ignore_ascii_case(&protocol.value))
}

/// Java's one list covers both versions, so it rules out a version for which it has no suite.
fn java_ciphers(algorithms: &mut Algorithms, given: &Given) -> Result<(), Error> {
    let list = |is_1_2: bool| {
        let names = given.list().filter(|name| name.contains("_WITH_") == is_1_2).map(cipher_name);
        let known: Vec<_> = names.filter(|name| *name != "(NONE)" && !name.ends_with("SCSV")).collect();
        (!known.is_empty()).then(|| known.join(":"))
    };
    (algorithms.ciphers_1_2, algorithms.ciphers_1_3) = (list(true), list(false));
    algorithms.keep_versions(algorithms.ciphers_1_2.is_some(), algorithms.ciphers_1_3.is_some(), given)
}

impl Algorithms {
    fn keep_versions(&mut self, keep_1_2: bool, keep_1_3: bool, given: &Given) -> Result<(), Error> {
        if !keep_1_2 {
            self.oldest = Some(SslVersion::TLS1_3);
        }
        if !keep_1_3 {
            self.newest = Some(SslVersion::TLS1_2);
        }
        if self.oldest.is_some() && self.newest.is_some() {
            return Err(given.error("leaves neither TLSv1.2 nor TLSv1.3, which are all that hopline speaks; allow one"));
        }
        Ok(())
    }

    fn check(&self, given: &Given) -> Result<(), Error> {
        let applied = SslContext::builder(SslMethod::tls_client()).and_then(|mut context| self.apply(&mut context));
        applied.map_err(|_| given.error("is not a list that OpenSSL can use; correct it or remove it"))
    }
}
