//! Random writes, kills, torn writes and interrupted cleaning, against a list of what was acknowledged.

use std::fs::File;

use hopline_segment::LogDir;
use hopline_wire::Codec;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

#[derive(Default)]
struct Model {
    end: i64,
    committed: Vec<Row>,
    /// Of every offset, markers included.
    timestamps: Vec<i64>,
    /// By producer id. Producer 0 is idempotent, and the others are transactional.
    clients: [Client; 4],
}

#[derive(Default)]
struct Client {
    epoch: i16,
    sequence: i32,
    open: Vec<Row>,
    /// Its last batch, and where that went.
    last: Option<(Vec<u8>, i64)>,
}

#[test]
fn every_acknowledged_record_outlives_crashes() {
    (0..3).for_each(|seed| run(seed, &[("segment.bytes", "12000")]));
}

#[test]
fn producers_and_transactions_outlive_retention() {
    (10..14).for_each(|seed| run(seed, &[("retention.bytes", "2500")]));
}

#[test]
fn every_keys_last_value_outlives_compaction() {
    (20..26).for_each(|seed| run(seed, &[("cleanup.policy", "compact")]));
}

fn run(seed: u64, configs: &[(&str, &str)]) {
    println!("seed {seed}");
    let (_dir, mut store) = store_with(configs);
    let (mut model, random) = (Model::default(), &mut StdRng::seed_from_u64(seed));
    for step in 0..150 {
        let id = random.random_range(0..4);
        match random.random_range(0..20) {
            0..11 => store = model.produce(store, id, random),
            11..16 if id > 0 => model.end_transaction(&mut store, id, random),
            16 if !log(&store).rules.compact => {
                store.delete_records("t", 0, random.random_range(0..=model.end / 2)).unwrap();
            }
            17 => store = clean_in_part(store, NOW + step * 1000, random),
            18 => store.tick(NOW + step * 1000).unwrap(),
            19 => {
                store.close().unwrap();
                store = restart(store);
            }
            _ => store = restart(store),
        }
        if let Some((bytes, offset)) = &model.clients[id].last {
            assert_eq!(produce(&mut store, bytes), Ok(*offset), "a retry");
        }
        model.check(log(&store), random);
    }
    store.tick(NOW + 200_000).unwrap();
    let log = log(&store);
    assert!(log.rules.retention_bytes < 0 || log.size() < 2500 + 1024);
    assert!(!log.rules.compact || consume(log, 0, 1).len() < model.committed.len());
    let survey = LogDir::open(&log.dir).unwrap().partitions()[0].survey();
    assert_eq!((survey.damage, survey.log_start, survey.end), (vec![], log.start(), log.end()));
}

/// Stops a cleaning after some segments, as a kill would.
fn clean_in_part(mut store: Store, now_ms: i64, random: &mut StdRng) -> Store {
    let segments = &log(&store).segments;
    let next = segments[random.random_range(0..segments.len())].path.clone();
    let before = contents(&log(&store).dir);
    let count = segments.len();
    let active = log(&store).active().base;
    store.tick(now_ms).unwrap();
    if count > 1 && log(&store).active().base == active {
        for (path, bytes) in before.iter().filter(|(path, _)| path.file_stem() >= next.file_stem()) {
            fs::write(path, bytes).unwrap();
        }
        fs::write(next.with_added_extension("tmp"), b"half").unwrap();
    }
    restart(store)
}

impl Model {
    fn produce(&mut self, mut store: Store, id: usize, random: &mut StdRng) -> Store {
        let client = &mut self.clients[id];
        let builder = BatchBuilder::new(0).codec(Codec::ALL[random.random_range(0..5)]);
        let builder = if id > 0 { builder.transactional(0, 0) } else { builder };
        let mut builder = builder.producer(id as i64, client.epoch, client.sequence);
        let offset = self.end;
        for _ in 0..random.random_range(1..4) {
            let key = vec![random.random_range(0..6)];
            let value = random.random_bool(0.8).then(|| (0..random.random_range(0..150)).map(|_| random.random()));
            let value = value.map(Vec::from_iter);
            let timestamp = NOW + self.end + random.random_range(-20..20);
            builder.push(timestamp, Some(&key), value.as_deref(), &[]);
            if id > 0 { &mut client.open } else { &mut self.committed }.push((self.end, key, value));
            self.timestamps.push(timestamp);
            self.end += 1;
            client.sequence += 1;
        }
        let bytes = builder.build();
        if random.random_bool(0.15) {
            // The broker dies within the write, and the client tries again.
            produce(&mut store, &bytes).unwrap();
            let active = log(&store).active();
            let length = active.size - random.random_range(0..=bytes.len() as u64);
            File::options().write(true).open(&active.path).unwrap().set_len(length).unwrap();
            store = restart(store);
        }
        assert_eq!(produce(&mut store, &bytes), Ok(offset));
        client.last = Some((bytes, offset));
        store
    }

    fn end_transaction(&mut self, store: &mut Store, id: usize, random: &mut StdRng) {
        let client = &mut self.clients[id];
        let rows = std::mem::take(&mut client.open);
        let marker = if random.random_bool(0.6) { Marker::Commit } else { Marker::Abort };
        if marker == Marker::Commit {
            self.committed.extend(rows);
            self.committed.sort();
        } else if random.random() {
            *client = Client { epoch: client.epoch + 1, ..Client::default() };
        }
        store.append_marker("t", 0, Producer { id: id as i64, epoch: client.epoch }, marker, NOW + self.end).unwrap();
        self.timestamps.push(NOW + self.end);
        self.end += 1;
    }

    fn check(&self, log: &Log, random: &mut StdRng) {
        let open = self.clients.iter().filter_map(|client| Some(client.open.first()?.0));
        let stable = open.fold(self.end, i64::min).max(log.start());
        assert_eq!((log.stable(), log.end()), (stable, self.end));

        let from = if random.random() { log.start() } else { random.random_range(log.start()..=self.end) };
        let read = consume(log, from, random.random_range(0..3000));
        let expected: Vec<_> = self.committed.iter().filter(|row| (from..stable).contains(&row.0)).cloned().collect();
        if log.rules.compact {
            assert!(log.start() == 0 && read.is_sorted() && read.iter().all(|row| expected.contains(row)));
            let last = |rows: Vec<Row>| rows.into_iter().map(|row| (row.1, row.0)).collect::<BTreeMap<_, _>>();
            return assert_eq!(last(read), last(expected));
        }
        assert_eq!(read, expected);

        let times = (0..).zip(self.timestamps.iter().copied()).skip(log.start() as usize);
        let time = NOW + random.random_range(-30..self.end + 30);
        assert_eq!(log.find_time(time).unwrap(), times.clone().find(|&(_, timestamp)| timestamp >= time));
        assert_eq!(log.find_latest().unwrap(), times.min_by_key(|&(_, timestamp)| -timestamp));
    }
}
