//! Cuts a request into parts, and joins their answers, by the nested lists that the two have in common.
//!
//! An *item* is an entry of the innermost list, such as one partition of one topic. With no lists, the whole message
//! is the one item.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use hopline_wire::Value;

/// In place of a field's name: the entry is a plain name or number.
pub const ITSELF: &str = "";

/// A list of a request, and the list that answers it.
#[derive(Clone, Copy)]
pub struct List {
    /// Its name in the request, and in the answer.
    pub name: [&'static str; 2],
    /// The fields that tell its entries apart, each by its name in the request and in the answer.
    pub keys: &'static [[&'static str; 2]],
}

#[derive(Clone, Copy)]
pub enum Side {
    Request,
    Answer,
}

/// Stands for an entry, in a request and in its answers. Those of a request ascend in its order.
pub type Id = usize;

/// The message itself.
pub const WHOLE: Id = 0;

pub struct Item<'v> {
    pub id: Id,
    /// The entry whose list it is in.
    pub holder: &'v Value,
    pub entry: &'v Value,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Absent,
    Number(i64),
    Name(String),
    Uuid([u8; 16]),
}

/// The entries of one request and its answers.
pub struct Shape {
    lists: &'static [List],
    /// By the holder's id rather than its keys, which a long name would multiply.
    ids: HashMap<(Id, Vec<Key>), Id>,
}

impl List {
    pub fn key<'v>(entry: &'v Value, field: &str) -> &'v Value {
        if field == ITSELF { entry } else { entry.get(field) }
    }
}

impl Shape {
    pub fn new(lists: &'static [List]) -> Shape {
        Shape { lists, ids: HashMap::new() }
    }

    /// In the message's order.
    pub fn items<'v>(&mut self, message: &'v Value, side: Side) -> Vec<Item<'v>> {
        let mut items = vec![Item { id: WHOLE, holder: message, entry: message }];
        for list in self.lists {
            for Item { id, entry: holder, .. } in mem::take(&mut items) {
                let entries = holder.get(list.name[side as usize]).items().iter();
                items.extend(entries.map(|entry| Item { id: self.id(id, list, entry, side), holder, entry }));
            }
        }
        items
    }

    /// Keeps the items for which `keep` holds, and the entries that still have one. Tells whether any is left.
    pub fn retain(&mut self, message: &mut Value, side: Side, keep: impl Fn(Id) -> bool) -> bool {
        self.retain_below(message, WHOLE, self.lists, side, &keep)
    }

    /// One answer with the items of all, in the order of the request, and the longest throttle time.
    /// Whatever a broker answered is kept, even if nobody asked for it.
    pub fn merge(&mut self, answers: Vec<Value>) -> Value {
        let throttle = throttle_ms(&answers);
        let mut merged = self.join(answers, WHOLE, self.lists);
        merged.set("ThrottleTimeMs", throttle);
        merged
    }

    fn id(&mut self, holder: Id, list: &List, entry: &Value, side: Side) -> Id {
        let keys = list.keys.iter().map(|key| match List::key(entry, key[side as usize]) {
            Value::Int(number) => Key::Number(*number),
            Value::Text(name) => Key::Name(name.clone()),
            Value::Uuid(id) => Key::Uuid(*id),
            _ => Key::Absent,
        });
        let next = self.ids.len() + 1;
        *self.ids.entry((holder, keys.collect())).or_insert(next)
    }

    fn retain_below(
        &mut self,
        holder: &mut Value,
        id: Id,
        lists: &[List],
        side: Side,
        keep: &dyn Fn(Id) -> bool,
    ) -> bool {
        let Some((list, inner)) = lists.split_first() else { return keep(id) };
        let Some(Value::List(entries)) = holder.get_mut(list.name[side as usize]) else { return false };
        entries.retain_mut(|entry| {
            let id = self.id(id, list, entry, side);
            self.retain_below(entry, id, inner, side, keep)
        });
        entries.shrink_to_fit();
        !entries.is_empty()
    }

    fn join(&mut self, mut holders: Vec<Value>, id: Id, lists: &[List]) -> Value {
        let Some((list, inner)) = lists.split_first() else { return holders.pop().unwrap_or(Value::Null) };
        let name = list.name[Side::Answer as usize];
        let mut alike = BTreeMap::<Id, Vec<Value>>::new();
        for entry in holders.iter_mut().flat_map(|holder| take(holder, name)) {
            alike.entry(self.id(id, list, &entry, Side::Answer)).or_default().push(entry);
        }
        let mut joined = Vec::new();
        for (id, entries) in alike {
            if inner.is_empty() {
                joined.extend(entries);
            } else {
                joined.push(self.join(entries, id, inner));
            }
        }
        let mut holder = holders.into_iter().next().unwrap_or(Value::Null);
        holder.set(name, Value::List(joined));
        holder
    }
}

/// The longest of them.
pub fn throttle_ms(answers: &[Value]) -> i32 {
    answers.iter().filter_map(|answer| answer.get("ThrottleTimeMs").int()).max().unwrap_or(0)
}

/// Takes the entries out of a struct's list.
pub fn take(holder: &mut Value, list: &str) -> Vec<Value> {
    if let Some(Value::List(entries)) = holder.get_mut(list) { mem::take(entries) } else { Vec::new() }
}
