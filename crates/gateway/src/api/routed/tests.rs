use bytes::BufMut;
use hopline_wire::{Schema, Value};
use proptest::prelude::*;

use super::message::{Message, error_code};
use super::shape::{ITSELF, List, Shape, Side};
use super::table::{self, By, ROWS, Route};
use super::{Allowed, fan, offered};
use crate::frame::Request;

const ALL: Allowed = Allowed { mirror: true, own_login: true, aborts: true };

fn message(key: i16, version: i16) -> Message {
    let mut frame = Vec::new();
    frame.put_i16(key);
    frame.put_i16(version);
    // The correlation id, an empty client id, and no tags.
    frame.put_bytes(0, 7);
    Message::new(&Request { frame: frame.into(), key, version, correlation_id: 0 }).unwrap()
}

/// A request with two entries in each of `lists`. A plain entry is a name in the outermost list, and else a number.
fn two_of_each(schema: Schema, version: i16, lists: &[List], path: &[&str]) -> Value {
    let mut holder = schema.blank(version, path);
    let Some((list, inner)) = lists.split_first() else { return holder };
    let entries = [(1, "a"), (2, "b")].map(|(number, name)| {
        let mut entry = two_of_each(schema, version, inner, &[path, &list.name[..1]].concat());
        for [key, _] in list.keys {
            match entry.get(key) {
                _ if *key == ITSELF => entry = if path.is_empty() { name.into() } else { number.into() },
                Value::Int(_) => entry.set(key, number),
                Value::Uuid(_) => entry.set(key, Value::Uuid([number as u8; 16])),
                _ => entry.set(key, name),
            }
        }
        entry
    });
    holder.set(list.name[0], Value::from_iter(entries));
    holder
}

/// A misspelt name in the table would read as null, and a failure would then look like a success.
#[test]
fn every_routed_call_can_fail_item_by_item_in_every_version() {
    for (key, version) in offered(ALL).into_iter().flat_map(|(key, versions)| versions.map(move |each| (key, each))) {
        let (row, message) = (table::find(key, version).unwrap(), message(key, version));
        let Route::Owned(by) = row.route else { continue };
        let (schema, what) = (Schema::request(key).unwrap(), format!("{} v{version}", message.name()));
        let mut request = two_of_each(schema, version, row.lists, &[]);
        if let By::Field(_, field) = by {
            assert!(request.get_mut(field).is_some(), "{what} has no {field}");
        }
        message.with_body(&request).expect(&what);

        let (mut bytes, response) = (Vec::new(), Schema::response(key).unwrap());
        response.encode(version, &message.failed(&request, row.lists, 16.into()), &mut bytes).expect(&what);
        let (answer, mut shape) = (response.decode(version, &bytes).unwrap(), Shape::new(row.lists));
        let answered = shape.items(&answer, Side::Answer).into_iter().map(|item| (item.id, error_code(item.entry)));
        let answered = Vec::from_iter(answered);
        let mut asked = Vec::from_iter(shape.items(&request, Side::Request).iter().map(|item| (item.id, 16)));
        asked.dedup();
        assert_eq!((asked.len(), answered), (1 << row.lists.len(), asked), "{what}");
    }
}

#[test]
fn calls_pass_only_on_their_conditions() {
    let keys = |allowed| Vec::from_iter(offered(allowed).into_iter().map(|(key, _)| key));
    let withheld = |allowed| Vec::from_iter(keys(ALL).into_iter().filter(|key| !keys(allowed).contains(key)));
    assert_eq!(withheld(Allowed { mirror: false, ..ALL }), [45, 46]);
    assert_eq!(withheld(Allowed { own_login: false, ..ALL }), [38, 39, 40, 41]);
    assert_eq!(withheld(Allowed { aborts: false, ..ALL }), [27]);
    assert!(ROWS.is_sorted_by_key(|row| row.key));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_answers_to_the_parts_merge_into_the_answer_to_the_whole(brokers in prop::collection::vec(0..3, 10)) {
        for key in [2, 27, 42] {
            let (row, message) = (table::find(key, 2).unwrap(), message(key, 2));
            let request = two_of_each(Schema::request(key).unwrap(), 2, row.lists, &[]);
            let mut shape = Shape::new(row.lists);
            shape.items(&request, Side::Request);
            let answer = |request: &Value, throttle_ms: i32| {
                let mut answer = message.failed(request, row.lists, 6.into());
                answer.set("ThrottleTimeMs", throttle_ms);
                answer
            };
            let (mut parts, mut longest) = (Vec::new(), 0);
            for broker in [1, 2, 0] {
                let mut part = request.clone();
                if shape.retain(&mut part, Side::Request, |id| brokers[id % brokers.len()] == broker) {
                    parts.push(answer(&part, broker));
                    longest = longest.max(broker);
                }
            }
            prop_assert_eq!(shape.merge(parts), answer(&request, longest));
        }
    }
}

#[test]
fn a_list_has_each_name_once_and_is_empty_if_any_broker_has_an_error() {
    let listed = |code: i16, throttle_ms: i32, ids: &[&str]| {
        let states = ids.iter().map(|id| Value::from([("TransactionalId", (*id).into())]));
        Value::from([
            ("ThrottleTimeMs", throttle_ms.into()),
            ("ErrorCode", code.into()),
            ("UnknownStateFilters", ids.iter().take(1).map(|_| "odd").collect()),
            ("TransactionStates", states.collect()),
        ])
    };
    let merge = |second| fan::TRANSACTIONS.merge(vec![(1, listed(0, 5, &["a", "b"])), (2, second)]);
    assert_eq!(merge(listed(0, 9, &["b", "c"])), Some(listed(0, 9, &["a", "b", "c"])));
    assert_eq!(merge(listed(14, 0, &["c"])), Some(listed(14, 5, &[])));
    assert_eq!(fan::TRANSACTIONS.merge(Vec::new()), None);
}
