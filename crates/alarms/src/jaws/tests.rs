use serde::Serialize;
use serde::de::DeserializeOwned;

use super::model::*;
use super::*;

#[track_caller]
fn both_ways<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(part: Part, value: T, hex: &str) {
    let bytes = const_hex::decode(hex.replace(' ', "")).unwrap();
    assert_eq!((part.body(&value), part.decode(&bytes)), (bytes.clone(), Ok(value)));
    assert!((0..bytes.len()).all(|length| part.decode::<T>(&bytes[..length]).is_err()));
    assert!(part.decode::<T>(&[&bytes[..], &[0]].concat()).is_err());
}

#[test]
fn records_have_the_bytes_that_jaws_gives_them() {
    let epics = Activation::EPICSActivation { sevr: Severity::MAJOR, stat: Status::HIHI };
    for (union, hex) in [(Activation::Activation {}, "00"), (epics, "04 02 06"), (Activation::NoActivation {}, "08")] {
        both_ways(Part::Value(Topic::Activations), AlarmActivationUnion { union }, hex);
    }
    let expiration = 1_700_000_000_000;
    let shelved = ShelvedOverride { oneshot: true, expiration, reason: Reason::Other, comments: None };
    for (union, key, value) in [
        (Override::Latched(LatchedOverride {}), "04 61 31 0c", "04"),
        (Override::OnDelayed(OnDelayedOverride { expiration }), "04 61 31 06", "08 80 a0 ab fe f9 62"),
        (Override::Shelved(shelved), "04 61 31 0a", "0c 01 80 a0 ab fe f9 62 04 00"),
    ] {
        both_ways(Part::OverrideKey, AlarmOverrideKey { name: "a1".to_owned(), r#type: union.kind() }, key);
        both_ways(Part::Value(Topic::Overrides), AlarmOverrideUnion { union }, value);
    }
    let (source, location) = (Source::EPICSSource { pv: "p".to_owned() }, vec!["INJ".to_owned()]);
    let alarm = Alarm { source, location, ..Alarm::new("base", Some("a0")) };
    both_ways(Part::Value(Topic::Alarms), alarm, "08 62 61 73 65 00 02 02 70 02 06 49 4e 4a 00 00 02 04 61 30 00");
    let crate::engine::Event::Classify(Some(action)) = crate::engine::tests::action("latch on=5", "r") else {
        panic!()
    };
    both_ways(Part::Value(Topic::Actions), action, "04 52 46 04 02 72 02 63 01 01 02 0a 00");

    let (part, activation) =
        (Part::Value(Topic::EffectiveNotifications), AlarmActivationUnion { union: Activation::Activation {} });
    let overrides = AlarmOverrideSet::from_iter([Override::Latched(LatchedOverride {})]);
    let latched = EffectiveNotification { activation: Some(activation), overrides, state: State::ActiveLatched };
    both_ways(part, latched, "02 00 00 00 02 00 00 00 00 0e");
    let normal =
        EffectiveNotification { activation: None, overrides: AlarmOverrideSet::default(), state: State::Normal };
    both_ways(part, normal, "00 00 00 00 00 00 00 00 12");
}

#[test]
fn false_lengths_and_indexes_are_refused() {
    for hex in ["fe ff ff ff 0f", "01", "00 00 00 fe ff ff ff ff ff ff ff 7f", "00 00 0a", "00 00 01", "00 00 00 01 02"]
    {
        assert!(
            Part::Value(Topic::Alarms).decode::<Alarm>(&const_hex::decode(hex.replace(' ', "")).unwrap()).is_err(),
            "{hex}"
        );
    }
    for bytes in (0..=u16::MAX).map(u16::to_be_bytes) {
        let key = Part::OverrideKey.decode::<AlarmOverrideKey>(&bytes);
        assert_eq!(key.is_ok(), matches!(bytes, [0, 0 | 2 | 4 | 6 | 8 | 10 | 12]), "{bytes:?}");
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one_and_is_written_clean() {
    let clean = r#"a = b={"action": "base", "location": ["Hall"], "managedby": null, "maskedby": null, "screencommand": null, "source": {"org.jlab.jaws.entity.Source": {}}}"#;
    let saved = "\u{feff}\r\n \r\na = b= {\"source\": [\"SOURCE\", {}], \"location\": [\"Hall\"]}\r\n\r\n";
    let [write] = files::read(Topic::Alarms, saved.as_bytes()).unwrap().try_into().unwrap();
    assert_eq!(files::read(Topic::Alarms, clean.as_bytes()).unwrap(), std::slice::from_ref(&write));
    let alarm: Alarm = Part::Value(Topic::Alarms).decode(write.body.as_ref().unwrap()).unwrap();
    assert_eq!(files::line(&write.key, &alarm).unwrap(), clean);

    let shelve =
        r#"{"name": "a=b", "type": "shelved"}={"union": {"ShelvedOverride": {"expiration": 1, "reason": "OTHER"}}}"#;
    assert_eq!(
        files::read(Topic::Overrides, shelve.as_bytes()).unwrap()[0].key,
        Key { name: "a=b".into(), kind: Some(Kind::Shelved) }
    );
}

#[test]
fn each_wrong_line_is_named_with_its_field() {
    let action = |rest: &str| format!(r#"a={{"system": "s", "rationale": "r", "correctiveaction": "c"{rest}}}"#);
    for (topic, line, cause) in [
        (Topic::Actions, action(""), "the field priority is missing"),
        (Topic::Actions, action(r#", "priority": "P5""#), "the field priority must be one of P1_CRITICAL"),
        (
            Topic::Actions,
            action(r#", "priority": "p2_major", "ondelayseconds": 1.5"#),
            "ondelayseconds must be a whole number",
        ),
        (Topic::Actions, action(r#", "latchible": true"#), "no field latchible; did you mean latchable?"),
        (
            Topic::Alarms,
            r#"a={"location": [], "source": {"EPICSSource": {"pv": 1}}}"#.to_owned(),
            "source.pv must be text",
        ),
        (
            Topic::Overrides,
            r#"{"name": "a", "type": "Masked"}={"union": {"LatchedOverride": {}}}"#.to_owned(),
            "its key says Masked",
        ),
        (Topic::Systems, "a={".to_owned(), "not JSON"),
        (Topic::Systems, "a".to_owned(), "expected KEY="),
        (Topic::Systems, r#"={"team": "t"}"#.to_owned(), "a name has 1 to"),
        (Topic::Systems, format!(r#"a={{"team": "{}"}}"#, "t".repeat(70_000)), "the limit is 65536"),
        (Topic::Systems, "a\0=\0{\0".to_owned(), "not UTF-8"),
    ] {
        let [(number, why)] = files::read(topic, format!("\n{line}\n").as_bytes()).unwrap_err().try_into().unwrap();
        assert!(number == 2 && why.contains(cause), "{cause}: {why}");
    }
}

#[test]
fn another_writers_union_is_resolved_by_name_and_missing_fields_get_their_defaults() {
    let converted = |topic, schema: serde_json::Value, body: &[u8]| {
        super::codec::convert(&apache_avro::Schema::parse(schema).unwrap(), Part::Value(topic), body)
    };
    let mut backwards = Part::Value(Topic::Activations).json();
    backwards["fields"][0]["type"].as_array_mut().unwrap().reverse();
    for (theirs, ours) in
        [(&b"\x00"[..], &b"\x08"[..]), (b"\x08", b"\x00"), (b"\x06\x04hi", b"\x02\x04hi"), (b"\x02\x00", b"\x06\x00")]
    {
        assert_eq!(converted(Topic::Activations, backwards.clone(), theirs).unwrap(), ours);
    }
    backwards["fields"][0]["type"][0]["name"] = "Unheard".into();
    assert_eq!(converted(Topic::Activations, backwards, b"\x00"), None);

    let mut older = Part::Value(Topic::Actions).json();
    older["fields"].as_array_mut().unwrap().drain(4..6);
    assert_eq!(
        converted(Topic::Actions, older, b"\x00\x00\x00\x00\x02\x0a\x00").unwrap(),
        b"\x00\x00\x00\x00\x00\x01\x02\x0a\x00"
    );
}
