//! Kafka's `${provider:path:key}` references, for the providers that come with it.

use std::path::Path;

use hopline_runtime::files;
use regex::Regex;

use super::merged::{Given, Merged};
use super::{keys, properties};
use crate::Error;

const VALUE_BYTES_MAX: usize = 4 << 20;

/// As in Java, a reference is plain text unless `config.providers` names its provider.
pub fn resolve(given: &Given, merged: &Merged) -> Result<Given, Error> {
    let mut resolved = Given { value: String::new(), ..given.clone() };
    let mut rest = given.value.as_str();
    let mut is_undeclared = false;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((reference, after)) = after.split_once('}')
    {
        resolved.value += before;
        let is_declared = |name| merged.unresolved(keys::PROVIDERS).is_some_and(|all| all.list().any(|n| n == name));
        match reference.split_once(':') {
            Some((name, target)) if is_declared(name) => {
                resolved.value += &look_up(name, target, merged).map_err(|reason| given.error(reason))?;
            }
            other => {
                is_undeclared |= other.is_some();
                resolved.value += &format!("${{{reference}}}");
            }
        }
        if resolved.value.len() > VALUE_BYTES_MAX {
            return Err(given.error("is over 4 MiB with what it refers to"));
        }
        rest = after;
    }
    if is_undeclared {
        resolved.doubts.push("a ${…} in it was left as it is, since config.providers does not name it".to_owned());
    }
    resolved.value = (resolved.value + rest).trim().to_owned();
    Ok(resolved)
}

fn look_up(provider: &str, target: &str, merged: &Merged) -> Result<String, String> {
    let prefix = keys::canonical(&format!("{}.{provider}", keys::PROVIDERS));
    let option = |name| merged.unresolved(&format!("{prefix}.{name}")).filter(|given| !given.value.is_empty());
    let class = option("class").ok_or_else(|| format!("refers to a provider with no class; set {prefix}.class"))?;
    let is = |name| keys::names_class(&class.value, &format!("org.apache.kafka.common.config.provider.{name}"));
    let (path, key) = target.rsplit_once(':').unwrap_or(("", target));
    let read = |path: &Path| {
        let real = path.canonicalize().map_err(|error| format!("refers to {path:?}, which cannot be read: {error}"))?;
        let is_under = |root: &str| Path::new(root).canonicalize().is_ok_and(|root| real.starts_with(root));
        if option("param.allowed.paths").is_some_and(|roots| !roots.list().any(is_under)) {
            return Err(format!("refers to {path:?}, which is outside {prefix}.param.allowed.paths"));
        }
        files::read_text(path).map_err(|reason| format!("refers to {path:?}, which cannot be read: {reason}"))
    };
    if is("FileConfigProvider") {
        let all = properties::parse(&read(Path::new(path))?, true)
            .map_err(|why| format!("refers to {path:?}, whose {why}"))?;
        let found = all.into_iter().rfind(|property| property.key == key);
        found.map(|property| property.value).ok_or_else(|| format!("refers to {key:?}, which is not in {path:?}"))
    } else if is("DirectoryConfigProvider") {
        Ok(read(&Path::new(path).join(key))?.trim_end_matches(['\r', '\n']).to_owned())
    } else if is("EnvVarConfigProvider") {
        let allows = |pattern: &Given| Regex::new(&format!("^(?:{})$", pattern.value)).is_ok_and(|re| re.is_match(key));
        if !option("param.allowlist.pattern").is_none_or(allows) {
            return Err(format!("refers to the variable {key:?}, which {prefix}.param.allowlist.pattern rules out"));
        }
        merged.variables.get(key).cloned().ok_or_else(|| format!("refers to the variable {key:?}, which is not set"))
    } else {
        let class = class.printable();
        Err(format!("needs the provider {class}; hopline has only Kafka's file, directory and environment providers"))
    }
}
