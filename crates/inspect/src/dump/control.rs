//! Transaction markers and KRaft's control records.

use hopline_wire::Schema;

use super::decoder::versioned;
use super::json::Json;
use super::segment::Entry;
use super::text::put;
use super::{Release, Stop};

pub fn put_record(text: &mut Vec<u8>, entry: &Entry, release: Release) -> Result<(), Stop> {
    let malformed = |part| Stop::Input(format!("the control record at offset {} has a malformed {part}", entry.offset));
    let Some(&[..0x80, _, high, low, ..]) = entry.key else { return Err(malformed("key")) };
    let (id, value) = (i16::from_be_bytes([high, low]), entry.value.unwrap_or_default());
    let (label, name) = match id {
        0 | 1 => {
            let &[..0x80, _, a, b, c, d, ..] = value else { return Err(malformed("value")) };
            let outcome = if id == 0 { "ABORT" } else { "COMMIT" };
            put!(text, " endTxnMarker: ", outcome, " coordinatorEpoch: ", i32::from_be_bytes([a, b, c, d]));
            return Ok(());
        }
        2 if release >= Release(4, 1) => (" LeaderChange: ", "LeaderChangeMessage"),
        3 => (" SnapshotHeader ", "SnapshotHeaderRecord"),
        4 => (" SnapshotFooter ", "SnapshotFooterRecord"),
        5 if release >= Release(3, 8) => (" KRaftVersion ", "KRaftVersionRecord"),
        6 if release >= Release(3, 8) => (" KRaftVoters ", "VotersRecord"),
        _ => {
            put!(text, " controlType: ", if id == 2 { "LEADER_CHANGE" } else { "UNKNOWN" }, "(", id, ")");
            return Ok(());
        }
    };
    // The version is the message's own first field.
    let decoded = || Schema::named(name)?.decode_shown(versioned(value)?.0, value).ok();
    let (message, _) = decoded().ok_or_else(|| malformed("value"))?;
    put!(text, label, Json(&message));
    Ok(())
}
