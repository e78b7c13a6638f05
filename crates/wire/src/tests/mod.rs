mod batches;
mod codecs;
mod messages;

use rand::Rng;
use rand::rngs::StdRng;

/// Spoils a few bytes, favouring the values that lengths and varints are sensitive to.
fn mutate(bytes: &mut [u8], random: &mut StdRng) {
    for _ in 0..random.random_range(1..=3) {
        let at = random.random_range(0..bytes.len());
        let run = random.random_range(1..=5).min(bytes.len() - at);
        match random.random_range(0..4) {
            0 => bytes[at] ^= 1 << random.random_range(0..8),
            1 => bytes[at] = [0, 1, 0x7f, 0x80][random.random_range(0..4)],
            2 => bytes[at..at + run].fill(0xff),
            _ => random.fill(&mut bytes[at..at + run]),
        }
    }
}
