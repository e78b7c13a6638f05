//! Whether a process's memory and file descriptors stay flat. Only Linux tells this.

use std::collections::BTreeMap;
use std::fs;

/// What a process may gain without a leak: the allocator's reserve, and connections that were just opened or replaced.
const MEGABYTES_SLACK: f64 = 4.0;
const MEMORY_GROWTH_MAX: f64 = 1.1;
const DESCRIPTORS_SLACK: f64 = 8.0;

/// Each process's samples of megabytes and descriptors.
#[derive(Default)]
pub struct Footprints(BTreeMap<(String, u32), [Vec<f64>; 2]>);

impl Footprints {
    pub fn sample(&mut self, processes: impl Iterator<Item = (String, u32)>) {
        for (name, id) in processes {
            let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
            // The program's own pages are left out, since each path that runs for the first time adds some.
            let kib = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1).expect("it runs");
            let [megabytes, descriptors] = self.0.entry((name, id)).or_default();
            megabytes.push(kib.parse::<f64>().unwrap() * 1024.0 / 1e6);
            descriptors.push(fs::read_dir(format!("/proc/{id}/fd")).unwrap().count() as f64);
        }
    }

    /// The first quarter fills buffers and caches. The last must not lie above the second.
    pub fn assert_flat(&self) {
        println!("| Process | MB in each quarter | Descriptors in each quarter |\n|---|---|---|");
        let mut growing = Vec::new();
        for ((name, _), samples) in &self.0 {
            let [megabytes, descriptors] = samples.each_ref().map(|samples| quarters(samples));
            println!("| {name} | {megabytes:.1?} | {descriptors:.0?} |");
            if megabytes[3] > megabytes[1] * MEMORY_GROWTH_MAX + MEGABYTES_SLACK
                || descriptors[3] > descriptors[1] + DESCRIPTORS_SLACK
            {
                growing.push(name);
            }
        }
        assert!(growing.is_empty(), "these keep growing: {growing:?}");
    }
}

/// The mean of each.
fn quarters(samples: &[f64]) -> [f64; 4] {
    let length = samples.len() / 4;
    assert!(length > 0, "too few samples");
    std::array::from_fn(|at| samples[at * length..][..length].iter().sum::<f64>() / length as f64)
}
