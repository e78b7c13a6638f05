//! Messages that `kafka-protocol` has no type for, such as the records of Kafka's internal topics. They are read
//! and written by the schema table alone.

use bytes::{Buf, BufMut, Bytes};

use crate::schema::{self, Field, Key, Kind, Message, Scalar, Stored};
use crate::{DECODED_BYTES_MAX, WireError, varint, walk};

const VALUES_MAX: usize = DECODED_BYTES_MAX / size_of::<(&str, Value)>();
/// The last field of a struct that came with tags that the table lacks: a list of each one's `Tag` and `Body`.
const UNKNOWN_TAGS: &str = "(unknown tags)";

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Uuid([u8; 16]),
    Text(String),
    Bytes(Bytes),
    List(Vec<Value>),
    /// Once decoded, in the schema's order and without the fields that the bytes lack.
    Struct(Vec<(&'static str, Value)>),
}

/// The layout of one kind of message.
#[derive(Clone, Copy)]
pub struct Schema(pub(crate) &'static Message);

impl Schema {
    /// By the name of Kafka's definition, such as `TransactionLogValue`.
    pub fn named(name: &'static str) -> Option<Schema> {
        schema::message(Key::Stored(name)).map(Schema)
    }

    /// Every type of one kind, with its number.
    pub fn all(kind: Stored) -> impl Iterator<Item = (i16, Schema)> {
        schema::messages().filter_map(move |message| {
            message.record.filter(|(own, _)| *own == kind).map(|(_, number)| (number, Schema(message)))
        })
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn newest_version(self) -> i16 {
        *self.0.versions.end()
    }

    /// Decodes the message at the front of `bytes`. Like Kafka, it passes over what follows.
    pub fn decode(self, version: i16, bytes: &[u8]) -> Result<Value, WireError> {
        self.read(version, bytes, Keep::Known, VALUES_MAX).map(|(value, _)| value)
    }

    /// Also keeps the tagged fields that the table lacks, for [`Schema::encode`] to write again. A message of more
    /// than `values_max` fields and items is refused.
    pub fn decode_all(self, version: i16, bytes: &[u8], values_max: usize) -> Result<Value, WireError> {
        self.read(version, bytes, Keep::All, values_max).map(|(value, _)| value)
    }

    /// The fields that Kafka's tools show, which leave out a tagged one at its default, and the bytes that they took.
    pub fn decode_shown(self, version: i16, bytes: &[u8]) -> Result<(Value, usize), WireError> {
        self.read(version, bytes, Keep::Shown, VALUES_MAX)
    }

    fn read(self, version: i16, bytes: &[u8], keep: Keep, values_max: usize) -> Result<(Value, usize), WireError> {
        let size = walk::check(self.0, version, bytes)?;
        let mut reader = Reader { bytes, form: self.form(version), values_left: values_max, keep };
        let value = reader.fields(&self.0.fields);
        Ok((value.ok_or_else(|| self.malformed(version, "it is too large to decode".to_owned()))?, size))
    }

    /// Appends to `out`. Fields that `version` lacks are passed over, and tagged ones may be left out.
    pub fn encode(self, version: i16, value: &Value, out: &mut Vec<u8>) -> Result<(), WireError> {
        if !self.0.versions.contains(&version) {
            return Err(WireError::Version { message: self.0.name, version });
        }
        let written = self.form(version).put_fields(&self.0.fields, value, out);
        written.map_err(|field| self.malformed(version, format!("its {field} is missing, or too large for the field")))
    }

    fn form(self, version: i16) -> Form {
        Form { version, flexible: self.0.flexible.contains(&version) }
    }

    fn malformed(self, version: i16, reason: String) -> WireError {
        WireError::Malformed { message: self.0.name, version, reason }
    }
}

impl Value {
    /// A struct's field; null if there is none of that name.
    pub fn get(&self, name: &str) -> &Value {
        let Value::Struct(fields) = self else { return &Value::Null };
        fields.iter().find(|(own, _)| *own == name).map_or(&Value::Null, |(_, value)| value)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        let Value::Struct(fields) = self else { return None };
        fields.iter_mut().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// Replaces a struct's field. It does nothing if there is none of that name, as in a version that lacks it.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        if let Some(field) = self.get_mut(name) {
            *field = value.into();
        }
    }

    /// The items of a struct's list. A null list, or a missing one, has none.
    pub fn items_of_mut(&mut self, name: &str) -> &mut [Value] {
        if let Some(Value::List(items)) = self.get_mut(name) { items } else { &mut [] }
    }

    pub fn int<T: TryFrom<i64>>(&self) -> Option<T> {
        if let Value::Int(number) = self { T::try_from(*number).ok() } else { None }
    }

    pub fn text(&self) -> Option<String> {
        if let Value::Text(text) = self { Some(text.clone()) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    pub fn bytes(&self) -> Option<Bytes> {
        if let Value::Bytes(bytes) = self { Some(bytes.clone()) } else { None }
    }

    /// A null list has none.
    pub fn items(&self) -> &[Value] {
        if let Value::List(items) = self { items } else { &[] }
    }
}

macro_rules! values_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}
values_from!(i16 => Int, i32 => Int, i64 => Int, &str => Text, Bytes => Bytes);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

impl<const N: usize> From<[(&'static str, Value); N]> for Value {
    fn from(fields: [(&'static str, Value); N]) -> Value {
        Value::Struct(fields.into())
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    /// Not a tagged field at its default.
    Shown,
    Known,
    All,
}

#[derive(Clone, Copy)]
struct Form {
    version: i16,
    flexible: bool,
}

/// How a length is written.
enum Prefix {
    Varint,
    Short,
    Long,
}

impl Form {
    fn prefix(self, field: &Field, is_count: bool) -> Prefix {
        match field.kind {
            _ if self.flexible && field.flexible.contains(&self.version) => Prefix::Varint,
            Kind::String if !is_count => Prefix::Short,
            _ => Prefix::Long,
        }
    }

    fn has_untagged(self, field: &Field) -> bool {
        field.versions.contains(&self.version) && field.tag_in(self.version).is_none()
    }

    /// An error names the field.
    fn put_fields(self, fields: &[Field], value: &Value, out: &mut Vec<u8>) -> Result<(), &'static str> {
        for field in fields.iter().filter(|field| self.has_untagged(field)) {
            self.put_field(field, value.get(field.name), out)?;
        }
        if self.flexible {
            let is_named = |name| matches!(value, Value::Struct(own) if own.iter().any(|(own, _)| *own == name));
            // A null that came is written again, since the field's default may be something else.
            let given = fields.iter().filter(|field| {
                *value.get(field.name) != Value::Null
                    || (field.nullable.contains(&self.version) && is_named(field.name))
            });
            let unknown = value.get(UNKNOWN_TAGS).items().iter();
            let mut tagged: Vec<(u32, Bytes)> =
                unknown.filter_map(|field| field.get("Tag").int().zip(field.get("Body").bytes())).collect();
            for (tag, field) in given.filter_map(|field| Some((field.tag_in(self.version)?, field))) {
                let mut body = Vec::new();
                self.put_field(field, value.get(field.name), &mut body)?;
                tagged.push((tag, body.into()));
            }
            tagged.sort_by_key(|(tag, _)| *tag);
            varint::put_unsigned(out, tagged.len() as u64);
            for (tag, body) in tagged {
                varint::put_unsigned(out, tag.into());
                varint::put_unsigned(out, body.len() as u64);
                out.extend_from_slice(&body);
            }
        }
        Ok(())
    }

    fn put_field(self, field: &Field, value: &Value, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let nullable = field.nullable.contains(&self.version);
        match (value, &field.kind) {
            (_, Kind::Struct(_)) if nullable && !field.is_array => {
                let is_null = *value == Value::Null;
                out.put_i8(if is_null { -1 } else { 1 });
                if is_null { Ok(()) } else { self.put_value(field, value, out) }
            }
            (Value::Null, _) if nullable => self.put_length(field, field.is_array, -1, out),
            (Value::List(items), _) if field.is_array => {
                self.put_length(field, true, items.len() as i64, out)?;
                items.iter().try_for_each(|item| self.put_value(field, item, out))
            }
            _ if field.is_array => Err(field.name),
            _ => self.put_value(field, value, out),
        }
    }

    fn put_value(self, field: &Field, value: &Value, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let mut put_sized = |bytes: &[u8]| {
            self.put_length(field, false, bytes.len() as i64, out).map(|()| out.extend_from_slice(bytes))
        };
        match (&field.kind, value) {
            (Kind::String, Value::Text(text)) => put_sized(text.as_bytes())?,
            (Kind::Bytes, Value::Bytes(bytes)) => put_sized(bytes)?,
            (Kind::Struct(fields), Value::Struct(_)) => self.put_fields(fields, value, out)?,
            (Kind::Fixed(Scalar::Bool), Value::Bool(flag)) => out.put_u8(u8::from(*flag)),
            (Kind::Fixed(Scalar::Float), Value::Float(number)) => out.put_f64(*number),
            (Kind::Fixed(Scalar::Uuid), Value::Uuid(bytes)) => out.put_slice(bytes),
            (Kind::Fixed(Scalar::Int(size)), Value::Int(number)) if matches!(number >> (size * 8 - 1), 0 | -1) => {
                out.put_int(*number, *size);
            }
            (Kind::Fixed(Scalar::Uint16), _) => out.put_u16(value.int().ok_or(field.name)?),
            _ => return Err(field.name),
        }
        Ok(())
    }

    fn put_length(self, field: &Field, is_count: bool, length: i64, out: &mut Vec<u8>) -> Result<(), &'static str> {
        match self.prefix(field, is_count) {
            Prefix::Varint => varint::put_unsigned(out, (length + 1) as u64),
            Prefix::Short => out.put_i16(length.try_into().map_err(|_| field.name)?),
            Prefix::Long => out.put_i32(length.try_into().map_err(|_| field.name)?),
        }
        Ok(())
    }
}

fn is_default(field: &Field, value: &Value) -> bool {
    match (value, field.default) {
        (Value::Null, default) => default == Some("null"),
        (Value::Int(number), default) => default.unwrap_or("0").parse() == Ok(*number),
        (Value::Bool(flag), default) => default.unwrap_or("false").parse() == Ok(*flag),
        (Value::Uuid(bytes), None) => *bytes == [0; 16],
        (Value::Text(text), None) => text.is_empty(),
        (Value::Bytes(bytes), None) => bytes.is_empty(),
        (Value::List(items), None) => items.is_empty(),
        _ => false,
    }
}

/// Reads bytes that have passed the walk.
struct Reader<'a> {
    bytes: &'a [u8],
    form: Form,
    values_left: usize,
    keep: Keep,
}

impl<'a> Reader<'a> {
    fn fields(&mut self, fields: &[Field]) -> Option<Value> {
        let form = self.form;
        let (mut found, mut unknown) = (Vec::with_capacity(fields.len()), Vec::new());
        for (place, field) in fields.iter().enumerate().filter(|(_, field)| form.has_untagged(field)) {
            found.push((place, self.field(field)?));
        }
        let tags = if form.flexible { self.varint()? } else { 0 };
        for _ in 0..tags {
            let (tag, size) = (self.varint()?, self.varint()?);
            match fields.iter().position(|field| field.tag_in(form.version).map(u64::from) == Some(tag)) {
                Some(place) => {
                    // Of a repeated tag, the last counts.
                    found.retain(|(other, _)| *other != place);
                    let value = self.field(&fields[place])?;
                    if self.keep != Keep::Shown || !is_default(&fields[place], &value) {
                        found.push((place, value));
                    }
                }
                None if self.keep == Keep::All => {
                    self.count(3)?;
                    let body = Bytes::copy_from_slice(self.take(size as usize)?);
                    unknown.push(Value::from([("Tag", Value::Int(tag as i64)), ("Body", body.into())]));
                }
                None => _ = self.take(size as usize)?,
            }
        }
        found.sort_by_key(|(place, _)| *place);
        let found = found.into_iter().map(|(place, value)| (fields[place].name, value));
        let unknown = (!unknown.is_empty()).then_some((UNKNOWN_TAGS, Value::List(unknown)));
        Some(Value::Struct(found.chain(unknown).collect()))
    }

    fn count(&mut self, values: usize) -> Option<()> {
        self.values_left = self.values_left.checked_sub(values)?;
        Some(())
    }

    fn field(&mut self, field: &Field) -> Option<Value> {
        if field.is_array {
            self.count(1)?;
            let Some(count) = self.length(field, true)? else { return Some(Value::Null) };
            return (0..count).map(|_| self.value(field)).collect();
        }
        let nullable_struct = matches!(field.kind, Kind::Struct(_)) && field.nullable.contains(&self.form.version);
        if nullable_struct && self.bytes.try_get_i8().ok()? != 1 { Some(Value::Null) } else { self.value(field) }
    }

    fn value(&mut self, field: &Field) -> Option<Value> {
        self.count(1)?;
        Some(match &field.kind {
            Kind::Fixed(Scalar::Bool) => Value::Bool(self.bytes.try_get_u8().ok()? != 0),
            Kind::Fixed(Scalar::Int(size)) => Value::Int(self.bytes.try_get_int(*size).ok()?),
            Kind::Fixed(Scalar::Uint16) => Value::Int(self.bytes.try_get_u16().ok()?.into()),
            Kind::Fixed(Scalar::Float) => Value::Float(self.bytes.try_get_f64().ok()?),
            Kind::Fixed(Scalar::Uuid) => Value::Uuid(self.take(16)?.try_into().ok()?),
            Kind::String => {
                self.sized(field)?.map_or(Value::Null, |text| String::from_utf8_lossy(text).as_ref().into())
            }
            Kind::Bytes => self.sized(field)?.map(Bytes::copy_from_slice).into(),
            Kind::Struct(fields) => self.fields(fields)?,
        })
    }

    fn sized(&mut self, field: &Field) -> Option<Option<&'a [u8]>> {
        self.length(field, false)?.map_or(Some(None), |length| self.take(length).map(Some))
    }

    /// The inner `None` is a null.
    fn length(&mut self, field: &Field, is_count: bool) -> Option<Option<usize>> {
        let length = match self.form.prefix(field, is_count) {
            Prefix::Varint => self.varint()? as i64 - 1,
            Prefix::Short => self.bytes.try_get_i16().ok()?.into(),
            Prefix::Long => self.bytes.try_get_i32().ok()?.into(),
        };
        Some(length.try_into().ok())
    }

    fn varint(&mut self) -> Option<u64> {
        varint::take_unsigned(&mut self.bytes)
    }

    fn take(&mut self, size: usize) -> Option<&'a [u8]> {
        self.bytes.split_off(..size)
    }
}
