//! Ids as runs of consecutive numbers, each of which costs Postgres one descent of the index.
//!
//! A run has no gap, and ids are unique, so it can never take in a row that was committed late.

/// The first and the last of each run in `ids`, as they are ordered.
pub fn of(ids: &[i64]) -> impl Iterator<Item = (i64, i64)> {
    ids.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| (run[0], run[run.len() - 1]))
}

/// The first and the last of each, as an array in SQL.
pub fn array(mut ids: Vec<i64>) -> String {
    ids.sort_unstable();
    ids.dedup();
    let runs = of(&ids).map(|(first, last)| format!("{{{first},{last}}}"));
    format!("{{{}}}", Vec::from_iter(runs).join(","))
}

/// Follows `FROM table,` or `USING`, and picks the rows whose `id` is in the runs that the expression `array` gives.
pub fn join(array: &str, id: &str) -> String {
    format!(
        "(SELECT run[n][1] AS hopline_first, run[n][2] AS hopline_last FROM (SELECT {array}::bigint[] AS run) runs,
            generate_subscripts(run, 1) n) hopline_runs WHERE {id} BETWEEN hopline_first AND hopline_last"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_gap_ends_a_run() {
        assert_eq!(
            super::array(vec![7, 1, 2, 2, 3, 5, i64::MAX, 8]),
            "{{1,3},{5,5},{7,8},{9223372036854775807,9223372036854775807}}"
        );
        assert_eq!(super::array(Vec::new()), "{}");
    }
}
