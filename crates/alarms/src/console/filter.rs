//! A filter: one rule, turned into an override for each alarm that it matches now.

use std::collections::{BTreeMap, BTreeSet};

use hopline_runtime::text::closest;
use regex::Regex;

use super::Console;
use crate::Error;
use crate::engine::Name;
use crate::jaws::model::{Action, Alarm, AlarmLocation, AlarmOverrideUnion, FilteredOverride, Kind, Override};
use crate::jaws::{Key, Topic, Who, Write};

/// An alarm must match each part that is given.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// It takes in the locations within it.
    pub location: Option<String>,
    pub system: Option<String>,
    pub class: Option<String>,
    /// A regular expression for the whole name.
    pub name: Option<String>,
}

/// What became of the alarms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filtered {
    pub filtered: usize,
    /// They had this filter, and no longer match.
    pub released: usize,
    /// Their class forbids it.
    pub unfilterable: usize,
    /// An alarm has one filter at most, and these keep the one that they have.
    pub in_other_filters: usize,
}

impl Console {
    /// Each filter, with how many alarms have it.
    pub async fn filters(&mut self) -> Result<BTreeMap<String, usize>, Error> {
        let mut counts = BTreeMap::new();
        self.filter_of_each().await?.into_values().for_each(|filter| *counts.entry(filter).or_default() += 1);
        Ok(counts)
    }

    /// Makes the alarms that have this filter just those that match. With no rule, that is none.
    pub async fn filter(&mut self, filter: &str, rule: Option<&Rule>, who: &Who) -> Result<Filtered, Error> {
        let (present, mut result) = (self.filter_of_each().await?, Filtered::default());
        let mut wanted = BTreeSet::new();
        match rule {
            None if present.values().all(|known| known != filter) => {
                return Err(absent("filter", filter, present.values()));
            }
            None => {}
            Some(rule) => {
                for (name, is_filterable) in self.matching(rule).await? {
                    match present.get(&name) {
                        _ if !is_filterable => result.unfilterable += 1,
                        Some(other) if other != filter => result.in_other_filters += 1,
                        _ => drop(wanted.insert(name)),
                    }
                }
            }
        }
        let value = Override::Filtered(FilteredOverride { filtername: filter.to_owned() });
        let released = present.iter().filter(|(name, own)| *own == filter && !wanted.contains(*name));
        let mut writes = Vec::from_iter(released.map(|(name, _)| Write::of_override(name, Kind::Filtered, None)));
        (result.filtered, result.released) = (wanted.len(), writes.len());
        let new = wanted.iter().filter(|name| !present.contains_key(*name));
        writes.extend(new.map(|name| Write::of_override(name, Kind::Filtered, Some(value.clone()))));
        self.send(writes, who).await.map(|()| result)
    }

    async fn filter_of_each(&mut self) -> Result<BTreeMap<Name, String>, Error> {
        let overrides = self.values::<AlarmOverrideUnion>(Topic::Overrides).await?.into_iter();
        let filters = overrides.filter_map(|(key, value)| match (key.kind?, value.union) {
            (Kind::Filtered, Override::Filtered(filtered)) => Some((key.name, filtered.filtername)),
            _ => None,
        });
        Ok(filters.collect())
    }

    /// Each with whether it may be filtered. A rule that matches nothing is taken for a mistake.
    async fn matching(&mut self, rule: &Rule) -> Result<Vec<(Name, bool)>, Error> {
        let pattern = rule.name.as_ref().map(|pattern| Regex::new(&format!("^(?:{pattern})$"))).transpose();
        let pattern = pattern.map_err(|error| Error::Setup(format!("--name is no regular expression: {error}")))?;
        let (alarms, actions) =
            (self.values::<Alarm>(Topic::Alarms).await?, self.values::<Action>(Topic::Actions).await?);
        let places = self.values::<AlarmLocation>(Topic::Locations).await?;
        let mut within = BTreeSet::from_iter(rule.location.as_deref());
        while let Some((inner, _)) = places.iter().find(|(key, place)| {
            !within.contains(&*key.name) && place.parent.as_deref().is_some_and(|parent| within.contains(parent))
        }) {
            within.insert(&inner.name);
        }
        let matching = alarms.iter().filter_map(|(key, alarm)| {
            let action = actions.get(&Key::named(&alarm.action));
            let matches = pattern.as_ref().is_none_or(|pattern| pattern.is_match(&key.name))
                && rule.class.as_ref().is_none_or(|class| *class == alarm.action)
                && rule.system.as_ref().is_none_or(|system| action.is_some_and(|action| action.system == *system))
                && (within.is_empty() || alarm.location.iter().any(|location| within.contains(&**location)));
            matches.then(|| (key.name.clone(), action.is_none_or(|action| action.filterable)))
        });
        let matching = Vec::from_iter(matching);
        if !matching.is_empty() {
            return Ok(matching);
        }
        let places = Vec::from_iter(places.keys().map(|key| key.name.to_string()));
        let parts: [(_, _, BTreeSet<&String>); 3] = [
            ("location", &rule.location, alarms.values().flat_map(|alarm| &alarm.location).chain(&places).collect()),
            ("system", &rule.system, actions.values().map(|action| &action.system).collect()),
            ("class", &rule.class, alarms.values().map(|alarm| &alarm.action).collect()),
        ];
        let mistake = parts.iter().find_map(|(part, given, known)| {
            given
                .as_ref()
                .filter(|given| !known.contains(given))
                .map(|given| absent(part, given, known.iter().copied()))
        });
        Err(mistake.unwrap_or_else(|| Error::Setup("no alarm matches this rule".to_owned())))
    }
}

fn absent<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let advice = closest(name, known.map(String::as_str)).map(|known| format!("; did you mean {known:?}?"));
    Error::Setup(format!("there is no {kind} {name:?}{}", advice.unwrap_or_default()))
}
