//! The password file, `~/.pgpass`.

use hopline_runtime::Secret;

use super::conninfo::{Conninfo, Host};
use crate::error::{Error, Result};

/// From the first line that matches.
pub fn look_up(info: &Conninfo, host: &Host) -> Result<Option<Secret>> {
    let Some(path) = &info.passfile else { return Ok(None) };
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::setup(format!("cannot read the passwords in {}: {error}", path.display())))?;
    let name = if host.name.starts_with('/') { "localhost" } else { &host.name };
    let wanted = [name, &host.port.to_string(), &info.database, &info.user];
    let mut lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#')).map(fields);
    let line =
        lines.find(|line| line.len() > 4 && line.iter().zip(wanted).all(|(field, own)| field == "*" || field == own));
    Ok(line.map(|mut line| Secret::new(line.swap_remove(4))))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
