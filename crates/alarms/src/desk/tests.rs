use super::*;

fn states(desk: &Desk) -> Vec<String> {
    let rows = desk.list(&Query::new(View::All, "LATE pipeline"), 0, 9).alarms;
    rows.iter().map(|row| format!("{} {}", row.name, row.state.symbol())).collect()
}

#[test]
fn format_1_opens_with_its_acknowledgement_and_its_timer_and_a_later_one_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let (file, stored) = (dir.path().join("alarms.json"), include_str!("../../formats/1/alarms.json"));
    std::fs::write(&file, stored).unwrap();
    let open = || Desk::open(dir.path(), Options::default());
    assert_eq!(states(&open().unwrap()), ["acknowledged Active", "shelved NormalContinuousShelved"]);
    open().unwrap().update(&[], false, 9000).unwrap();
    assert_eq!(states(&open().unwrap()), ["shelved ActiveLatched", "acknowledged Active"]);

    std::fs::write(&file, stored.replace(r#""format":1"#, r#""format":2"#)).unwrap();
    assert!(open().err().unwrap().to_string().ends_with("has format 2, which needs a newer hopline"));
}
