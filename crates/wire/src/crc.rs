//! The CRC-32C of batches and producer snapshots.

use crc_fast::{CrcAlgorithm, Digest};

#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// Continues a checksum, which starts from 0.
pub fn crc32c_append(so_far: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!so_far).into());
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_alignment_and_cut_agree_with_another_library() {
        let bytes = Vec::from_iter((0..70_000_u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8));
        for length in (0..2_000).chain([16_384, 69_001]) {
            let part = &bytes[length % 67..][..length];
            let ((front, back), expected) = (part.split_at(length / 3), ::crc32c::crc32c(part));
            assert_eq!([crc32c(part), crc32c_append(crc32c_append(0, front), back)], [expected; 2], "{length}");
        }
    }
}
