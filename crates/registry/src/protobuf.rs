//! Protobuf's framing, and the two forms in which clients give and ask for its schemas.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;
use prost_types::FileDescriptorProto;

use crate::FRAME_BYTES;

/// As [`Text::kind`](crate::Text::kind).
pub const KIND: &str = "PROTOBUF";

/// What goes before the schema's first message. The frame ends with the message's index, of which a zero says that.
pub fn frame(id: u32) -> [u8; FRAME_BYTES + 1] {
    let [magic, a, b, c, d] = crate::frame(id);
    [magic, a, b, c, d, 0]
}

/// The descriptor in base64, of a `.proto` file or of such a descriptor. It checks the syntax, and no name.
pub(crate) fn serialized(schema: &str) -> Result<String, String> {
    if let Ok(bytes) = BASE64_STANDARD.decode(schema)
        && let Ok(file) = FileDescriptorProto::decode(bytes.as_slice())
    {
        return declares(&file).map(|()| schema.to_owned());
    }
    let file = protox_parse::parse("default", schema).map_err(|error| error.to_string())?;
    declares(&file)?;
    Ok(BASE64_STANDARD.encode(FileDescriptorProto { source_code_info: None, ..file }.encode_to_vec()))
}

fn declares(file: &FileDescriptorProto) -> Result<(), String> {
    let is_empty = file.message_type.is_empty() && file.enum_type.is_empty() && file.extension.is_empty();
    if is_empty { Err("it declares no message".to_owned()) } else { Ok(()) }
}
