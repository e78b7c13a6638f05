//! What a user should know about how the steps were judged.

use std::collections::BTreeSet;

use super::explain::who_reads;
use super::{GroupView, Situation};
use crate::options::Options;
use crate::route::Route;
use hopline_runtime::text::closest;

impl Situation {
    /// `routes` are those in use: the ones in `options`, else the suggested ones.
    pub fn notes(&self, options: &Options, routes: &[Route]) -> Vec<String> {
        let mut notes = BTreeSet::new();
        for step in self.steps.all() {
            let setting = self.setting(step);
            let (service, topic) = (self.names.text(step.service), self.names.text(step.topic));
            if let Some(changelog) = setting.changelog.as_ref().filter(|_| !step.is_last()) {
                notes.insert(format!("{service} counts as a filter or aggregate, because topic {changelog} exists"));
            }
            if setting.group == GroupView::None && self.groups.is_some() {
                notes.insert(format!("{service} has no known group; {}", who_reads(&topic, &setting.readers)));
            }
        }
        let legs = || routes.iter().flat_map(|route| &route.legs);
        for service in legs().filter(|leg| leg.filter && options.routes.is_empty()).map(|leg| &leg.service) {
            notes.insert(format!(
                "{service} passes on under half of what it reads; if it is no filter, it loses records: give a --route"
            ));
        }
        for service in options.groups.keys().filter(|service| legs().all(|leg| leg.service != **service)) {
            notes.insert(format!("[groups] names {service}, which is a service of no route"));
        }
        notes.extend(routes.iter().filter_map(|route| self.unseen_pipeline(route.name.as_deref()?)));
        notes.into_iter().collect()
    }

    fn unseen_pipeline(&self, name: &str) -> Option<String> {
        let seen: BTreeSet<_> = self.log.census.pipelines.iter().map(|pipeline| self.names.text(*pipeline)).collect();
        let like =
            closest(name, seen.iter().map(|pipeline| &**pipeline)).or(seen.first().map(|pipeline| &**pipeline))?;
        (!seen.contains(name)).then(|| {
            format!("no record with headers is of pipeline {name}, so none owes that route; did you mean {like}?")
        })
    }
}
