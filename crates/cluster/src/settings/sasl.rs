//! The `sasl.*` settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use super::jaas::Jaas;
use super::merged::{Given, Merged};
use super::{Login, ScramHash, TokenSource, keys, stores, tls};
use crate::Error;

const MECHANISMS: &str = "hopline has PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER";
const MODULES: [&str; 3] = [
    "org.apache.kafka.common.security.plain.PlainLoginModule",
    "org.apache.kafka.common.security.scram.ScramLoginModule",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
];

/// The login, and what to add if it is refused.
pub fn read(merged: &Merged, protocol: &Given) -> Result<(Login, Option<String>), Error> {
    let Some(mechanism) = merged.get(&keys::MECHANISM)? else {
        let reason = "needs sasl.mechanism: without it Kafka's clients use Kerberos (GSSAPI), which hopline lacks";
        return Err(protocol.error(format!("{reason}; {MECHANISMS}")));
    };
    let lacking = |name: &str| mechanism.error(format!("asks for {name}, which hopline lacks; {MECHANISMS}"));
    let name = mechanism.value.to_ascii_uppercase();
    let hash = match name.as_str() {
        "SCRAM-SHA-256" => Some(ScramHash::Sha256),
        "SCRAM-SHA-512" => Some(ScramHash::Sha512),
        "PLAIN" | "OAUTHBEARER" => None,
        "GSSAPI" => return Err(lacking("Kerberos (GSSAPI)")),
        "AWS_MSK_IAM" => return Err(lacking("AWS IAM (AWS_MSK_IAM)")),
        _ => return Err(lacking(&mechanism.printable())),
    };
    merged.refuse_others(&["sasl.", "enable.sasl."])?;
    let mut sasl = Sasl { merged, mechanism: &mechanism, options: jaas_options(merged)?, doubts: Vec::new() };
    let login = if name == "OAUTHBEARER" {
        Login::OAuth { source: sasl.token_source()?, extensions: sasl.extensions()? }
    } else {
        let user = sasl.require(&["sasl.username"], "username")?.value;
        let password = sasl.require(&["sasl.password"], "password")?.secret();
        match hash {
            Some(hash) => Login::Scram { hash, user, password },
            None => Login::Plain { user, password },
        }
    };
    sasl.doubts.dedup();
    Ok((login, (!sasl.doubts.is_empty()).then(|| sasl.doubts.join("; "))))
}

/// Each option, as a setting that comes from where `sasl.jaas.config` does.
fn jaas_options(merged: &Merged) -> Result<BTreeMap<String, Given>, Error> {
    let Some(mut given) = merged.get(&[keys::JAAS])? else {
        return Ok(BTreeMap::new());
    };
    let jaas = Jaas::parse(&given.value).map_err(|reason| given.error(reason))?;
    if !MODULES.iter().any(|known| keys::names_class(&jaas.module, known)) {
        let name = match jaas.module.rsplit('.').next() {
            Some("Krb5LoginModule") => "Kerberos (Krb5LoginModule)".to_owned(),
            Some("IAMLoginModule") => "AWS IAM (IAMLoginModule)".to_owned(),
            _ => format!("the login module {:?}", jaas.module),
        };
        return Err(given.error(format!("asks for {name}, which hopline lacks; {MECHANISMS}")));
    }
    if jaas.options.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(given.error("asks for a delegation token (tokenauth), which hopline lacks; log in as a user"));
    }
    if given.value.contains('\\') {
        given
            .doubts
            .push(r"JAAS reads a backslash as an escape once more, so in a file one is written \\\\".to_owned());
    }
    let option = |(name, value): (String, String)| {
        let mut option = Given { key: name.clone(), value, origin: given.origin.clone(), doubts: given.doubts.clone() };
        if option.value.contains('\0') {
            return Err(given.error("holds a NUL character; remove it"));
        }
        if option.value != option.value.trim() {
            option.doubts.push("a space inside its quotes counts".to_owned());
        }
        Ok((name, option))
    };
    jaas.options.into_iter().filter(|(_, value)| !value.is_empty()).map(option).collect()
}

struct Sasl<'a> {
    merged: &'a Merged,
    mechanism: &'a Given,
    options: BTreeMap<String, Given>,
    doubts: Vec<String>,
}

impl Sasl<'_> {
    /// A setting beats the JAAS option of the same meaning, unless that comes from a stronger source.
    fn get(&self, names: &[&str], option: &str) -> Result<Option<Given>, Error> {
        let candidates = self.options.get(option).cloned().into_iter().chain(self.merged.get(names)?);
        Ok(candidates.max_by_key(|given| given.origin.strength()))
    }

    fn require(&mut self, names: &[&str], option: &str) -> Result<Given, Error> {
        let missing = format!("needs {}, or {option}=\"…\" in {}", names[0], keys::JAAS);
        let given = self.get(names, option)?.ok_or_else(|| self.mechanism.error(missing))?;
        let key = if given.key == option { keys::JAAS } else { &given.key };
        self.doubts.extend(given.doubts.iter().map(|doubt| format!("{key} ({}): {doubt}", given.origin)));
        Ok(given)
    }

    fn token_source(&mut self) -> Result<TokenSource, Error> {
        let Some(endpoint) = self.merged.get(&[keys::TOKEN_ENDPOINT])? else {
            let reason = "an https: URL, or a file: URL of a token; hopline makes no unsecured tokens";
            return Err(self.mechanism.error(format!("needs {}: {reason}", keys::TOKEN_ENDPOINT)));
        };
        let (scheme, rest) = endpoint.value.split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        if scheme == "file" {
            let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
            return Ok(TokenSource::File(PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy())));
        }
        let authority = rest.strip_prefix("//").and_then(|rest| rest.split('/').next()).unwrap_or_default();
        if !matches!(scheme.as_str(), "http" | "https") || authority.is_empty() || authority.contains('@') {
            return Err(endpoint.error("must be an https:, http: or file: URL, with no user name or password in it"));
        }
        let is_honoured = |key: &str| key.starts_with("ssl.truststore.") || key == "ssl.protocol";
        if let Some(option) = self.options.values().find(|o| o.key.starts_with("ssl.") && !is_honoured(&o.key)) {
            return Err(option.error("in sasl.jaas.config cannot be honoured for the token endpoint; remove it"));
        }
        let option = |name: &str| self.options.get(name).cloned();
        if let Some(given) = option("ssl.protocol").filter(|given| !tls::allows_both_versions(given)) {
            let what = "in sasl.jaas.config is passed over: the token endpoint is asked with TLS 1.2 or 1.3";
            self.merged.warn(&given.origin, &given.key, what);
        }
        let trusted =
            self.get(&keys::HTTPS_ROOTS, "ssl.truststore.location")?.or(option("ssl.truststore.certificates"));
        Ok(TokenSource::ClientCredentials {
            url: format!("{scheme}:{rest}"),
            roots: stores::roots(trusted, option(stores::TRUST_PASSWORD))?,
            client_id: self.require(&keys::CLIENT_ID, "clientId")?.value,
            secret: self.require(&keys::CLIENT_SECRET, "clientSecret")?.secret(),
            scope: self.get(&["sasl.oauthbearer.scope"], "scope")?.map(|scope| scope.value),
            urlencode: self.merged.switch("sasl.oauthbearer.header.urlencode")?.unwrap_or(false),
        })
    }

    fn extensions(&self) -> Result<Vec<(String, String)>, Error> {
        let mut extensions = BTreeMap::new();
        // RFC 7628 allows no more, and a control character would end the field on the wire.
        let mut add = |name: &str, value: &str, given: &Given| {
            let is_name = !name.is_empty() && name != "auth" && name.chars().all(|c| c.is_ascii_alphabetic());
            if !is_name || value.is_empty() || !value.chars().all(|c| matches!(c, ' '..='~')) {
                return Err(given.error("must give an extension a name of letters, not auth, and a value in ASCII"));
            }
            extensions.insert(name.to_owned(), value.to_owned());
            Ok(())
        };
        for option in self.options.values() {
            if let Some(name) = option.key.strip_prefix("extension_") {
                add(name, &option.value, option)?;
            }
        }
        if let Some(given) = self.merged.get(&["sasl.oauthbearer.extensions"])? {
            for (name, value) in given.list().map(|pair| pair.split_once('=').unwrap_or_default()) {
                add(name.trim(), value.trim(), &given)?;
            }
        }
        Ok(extensions.into_iter().collect())
    }
}
