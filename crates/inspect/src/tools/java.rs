//! The habits of Java that show in the output of kafka-transactions.

/// Every cell is padded to its column's widest, counted in UTF-16 units, and followed by a tab.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let width = |cell: &str| cell.encode_utf16().count();
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let mut text = String::new();
    for row in &rows {
        for (cell, widest) in row.iter().zip(widths) {
            text.extend([cell.as_str(), &" ".repeat(widest - width(cell)), "\t"]);
        }
        text.push('\n');
    }
    text
}

/// Puts partitions in the order in which a `HashSet<TopicPartition>` gives them back.
pub fn sort_as_hash_set(partitions: &mut [(String, i32)]) {
    let buckets = (partitions.len() * 4).div_ceil(3).next_power_of_two().max(16);
    let step = |hash: u32, next: u32| hash.wrapping_mul(31).wrapping_add(next);
    partitions.sort_by_cached_key(|(topic, partition)| {
        let hash = step(step(1, *partition as u32), hopline_segment::internal::java_hash(topic) as u32);
        (hash ^ (hash >> 16)) as usize % buckets
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_come_as_from_javas_hash_set() {
        let mut partitions = Vec::from_iter((0..13).map(|index| ("orders".to_owned(), index)));
        sort_as_hash_set(&mut partitions);
        assert_eq!(Vec::from_iter(partitions.iter().map(|p| p.1)), [7, 8, 9, 10, 11, 12, 0, 1, 2, 3, 4, 5, 6]);
    }
}
