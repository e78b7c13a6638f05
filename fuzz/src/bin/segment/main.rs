//! What a log directory holds. An input's first byte picks the kind of file or record.

#![no_main]

mod partition;
mod stored;

use hopline_fuzz::{parts, sow};

type Kind = (fn(&[&[u8]]), fn() -> Vec<Vec<Vec<u8>>>);

const KINDS: [Kind; 4] = [
    (partition::check, partition::seeds),
    (partition::check_sealed, partition::seeds),
    (stored::check_companions, stored::companion_seeds),
    (stored::check_record, stored::record_seeds),
];

libfuzzer_sys::fuzz_target!(init: sow(seeds()), |input: &[u8]| {
    if let Some((kind, rest)) = input.split_first() {
        KINDS[usize::from(*kind) % KINDS.len()].0(&parts(rest));
    }
});

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    (0..).zip(KINDS).flat_map(|(kind, (_, seeds))| {
        seeds().into_iter().map(move |parts| [vec![kind], parts.join(&hopline_fuzz::SEPARATOR[..])].concat())
    })
}
