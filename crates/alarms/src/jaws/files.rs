//! The files of JAWS's import and export: a `key=JSON` on each line.

use std::io;

use apache_avro::Schema;
use hopline_runtime::text::closest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::model::{
    Action, Alarm, AlarmActivationUnion, AlarmLocation, AlarmOverrideKey, AlarmOverrideUnion, AlarmSystem,
};
use super::schema::NAMESPACE;
use super::{INPUT_BYTES_MAX, Key, Part, Topic, Write};

/// Every line that is wrong, by its number.
pub type Faults = Vec<(usize, String)>;

/// Reads a whole file of a topic that is not an output.
pub fn read(topic: Topic, bytes: &[u8]) -> Result<Vec<Write>, Faults> {
    let lines = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).split(|byte| *byte == b'\n');
    let (mut writes, mut faults) = (Vec::new(), Faults::new());
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.trim_ascii().is_empty()) {
        let text = str::from_utf8(line).ok().filter(|line| !line.contains('\0'));
        match text.ok_or("it is not UTF-8; save the file as that".to_owned()).and_then(|line| read_line(topic, line)) {
            Ok(write) => writes.push(write),
            Err(why) => faults.push((number, why)),
        }
    }
    if faults.is_empty() { Ok(writes) } else { Err(faults) }
}

fn read_line(topic: Topic, line: &str) -> Result<Write, String> {
    const EXPECTED: &str = "expected KEY={…}";
    let (key, value) = if topic == Topic::Overrides {
        let mut values = serde_json::Deserializer::from_str(line).into_iter::<Value>();
        let key = values.next().and_then(Result::ok).ok_or(r#"expected {"name": …, "type": …}={…}"#)?;
        let AlarmOverrideKey { name, r#type } =
            typed(Part::OverrideKey, key).map_err(|why| format!("in the key, {why}"))?;
        let value = line[values.byte_offset()..].trim_start().strip_prefix('=').ok_or(EXPECTED)?;
        (Key { name: name.into(), kind: Some(r#type) }, value)
    } else {
        let mut splits = line.match_indices('=').map(|(at, _)| (&line[..at], &line[at + 1..]));
        let (name, value) = splits.find(|(_, value)| value.trim_start().starts_with('{')).ok_or(EXPECTED)?;
        (Key::named(name), value)
    };
    Key::check(&key.name)?;
    let json: Value = serde_json::from_str(value)
        .map_err(|error| format!("its value is not JSON: {error}").replace(" at line 1 ", " at "))?;
    fn write<T: DeserializeOwned + Serialize>(topic: Topic, key: Key, json: Value) -> Result<Write, String> {
        Ok(Write::new(topic, key, Some(&typed::<T>(Part::Value(topic), json)?)))
    }
    let write = match topic {
        Topic::Systems => write::<AlarmSystem>(topic, key, json)?,
        Topic::Locations => write::<AlarmLocation>(topic, key, json)?,
        Topic::Actions => write::<Action>(topic, key, json)?,
        Topic::Alarms => write::<Alarm>(topic, key, json)?,
        Topic::Activations => write::<AlarmActivationUnion>(topic, key, json)?,
        Topic::Overrides => {
            let value: AlarmOverrideUnion = typed(Part::Value(topic), json)?;
            key.check_override(&value.union)?;
            Write::new(topic, key, Some(&value))
        }
        _ => return Err("only the processor writes this kind of record".to_owned()),
    };
    write.check_size().map(|()| write)
}

impl Write {
    pub fn check_size(&self) -> Result<(), String> {
        match self.body.as_ref().map_or(0, Vec::len) + hopline_registry::FRAME_BYTES {
            ..=INPUT_BYTES_MAX => Ok(()),
            bytes => Err(format!("its record would have {bytes} bytes, and the limit is {INPUT_BYTES_MAX}")),
        }
    }
}

fn typed<T: DeserializeOwned>(part: Part, json: Value) -> Result<T, String> {
    serde_json::from_value(fit(json, part.schema(), "")?).map_err(|error| error.to_string())
}

/// Checks `json` against its schema, fills in what may be left out, and spells symbols and branches as our types do.
fn fit(json: Value, schema: &Schema, path: &str) -> Result<Value, String> {
    let wrong = |expected: &str| match path {
        "" => format!("the value must be {expected}"),
        _ => format!("the field {} must be {expected}", &path[1..]),
    };
    match (schema, json) {
        (Schema::String, json @ Value::String(_)) | (Schema::Boolean, json @ Value::Bool(_)) => Ok(json),
        (Schema::Long, json) if json.is_i64() => Ok(json),
        (Schema::Array(array), Value::Array(items)) => {
            items.into_iter().map(|item| fit(item, &array.items, path)).collect()
        }
        (Schema::Enum(known), json) => {
            let found =
                known.symbols.iter().find(|symbol| json.as_str().is_some_and(|text| symbol.eq_ignore_ascii_case(text)));
            found
                .map(|symbol| symbol.clone().into())
                .ok_or_else(|| wrong(&format!("one of {}", known.symbols.join(", "))))
        }
        (Schema::Record(record), Value::Object(mut given)) => {
            let names = || record.fields.iter().map(|field| &*field.name);
            if let Some(unknown) = given.keys().find(|name| names().all(|known| known != *name)) {
                let advice =
                    closest(unknown, names()).map(|known| format!("; did you mean {known}?")).unwrap_or_default();
                return Err(format!("there is no field {}{advice}", &format!("{path}.{unknown}")[1..]));
            }
            let fields = record.fields.iter().map(|field| {
                let path = format!("{path}.{}", field.name);
                let json =
                    given.remove(&field.name).or(field.default.clone()).or(field.is_nullable().then_some(Value::Null));
                let json = json.ok_or_else(|| format!("the field {} is missing", &path[1..]))?;
                Ok((field.name.clone(), fit(json, &field.schema, &path)?))
            });
            fields.collect::<Result<Map<_, _>, String>>().map(Value::Object)
        }
        (Schema::Union(union), json) => match (union.variants(), json) {
            ([Schema::Null, _], Value::Null) => Ok(Value::Null),
            ([Schema::Null, other], json) => fit(json, other, path),
            (branches, json) => {
                let names = Vec::from_iter(branches.iter().filter_map(|branch| Some(branch.name()?.name())));
                let given = match json {
                    Value::Object(object) if object.len() == 1 => object.into_iter().next(),
                    json => serde_json::from_value::<(String, Value)>(json).ok(),
                };
                let found = given.and_then(|(name, fields)| {
                    let name = name.strip_prefix(NAMESPACE).and_then(|name| name.strip_prefix('.')).unwrap_or(&name);
                    Some((names.iter().position(|known| known.eq_ignore_ascii_case(name))?, fields))
                });
                let (at, fields) =
                    found.ok_or_else(|| wrong(&format!("an object with one of {}", names.join(", "))))?;
                Ok(Value::Object(Map::from_iter([(names[at].to_owned(), fit(fields, &branches[at], path)?)])))
            }
        },
        (Schema::String, _) => Err(wrong("text in quotes")),
        (Schema::Boolean, _) => Err(wrong("true or false")),
        (Schema::Long, _) => Err(wrong("a whole number")),
        (Schema::Array(_), _) => Err(wrong("an array")),
        _ => Err(wrong("an object")),
    }
}

/// Without its end. Fails for a name that would not read back.
pub fn line(key: &Key, value: &impl Serialize) -> Result<String, String> {
    let name = match key.kind {
        Some(r#type) => spaced(&AlarmOverrideKey { name: key.name.to_string(), r#type }),
        None if key.name.contains('\n')
            || key.name.split('=').skip(1).any(|rest| rest.trim_start().starts_with('{')) =>
        {
            return Err(format!("the name {:?} cannot be written in this format", key.name));
        }
        None => key.name.to_string(),
    };
    Ok(format!("{name}={}", spaced(value)))
}

/// With sorted members and a space after each comma and colon, as JAWS's own export has them.
fn spaced(value: &impl Serialize) -> String {
    struct Spaced;
    impl serde_json::ser::Formatter for Spaced {
        fn begin_array_value<W: ?Sized + io::Write>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
            out.write_all(if is_first { b"" } else { b", " })
        }

        fn begin_object_key<W: ?Sized + io::Write>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
            self.begin_array_value(out, is_first)
        }

        fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
            out.write_all(b": ")
        }
    }
    let (json, mut out) = (qualify(serde_json::to_value(value).expect("plain data")), Vec::new());
    json.serialize(&mut serde_json::Serializer::with_formatter(&mut out, Spaced)).expect("plain data");
    String::from_utf8(out).expect("JSON is UTF-8")
}

/// Only a union's branch begins with a capital. JAWS's own files have no `device`.
fn qualify(json: Value) -> Value {
    let Value::Object(members) = json else { return json };
    let members = members.into_iter().filter(|(name, value)| name != "device" || !value.is_null());
    let qualified =
        |name: String| if name.starts_with(char::is_uppercase) { format!("{NAMESPACE}.{name}") } else { name };
    Value::Object(members.map(|(name, value)| (qualified(name), qualify(value))).collect())
}
