//! The least rights of a demo on a cluster that others use.

use hopline_cluster::access::Operation::{Create, Delete, Read, Write};
use hopline_cluster::access::{Name, Need, Right};

use crate::names::SHARED_PREFIX;

pub fn rights() -> Vec<Need> {
    let own = || Name::prefixed(SHARED_PREFIX);
    let checkpoint = || Name::prefixed(hopline_outbox::internal::CHECKPOINT_PREFIX);
    let of_outbox = [Create, Write, Read, Delete].map(|operation| Right::topic(operation, checkpoint()));
    let of_outbox = of_outbox.into_iter().chain([Right::transactional_id(Write, checkpoint())]);
    let mut needs = vec![
        Need::required(Right::topic(Create, own()), "makes its topics"),
        Need::required(Right::topic(Write, own()), "its services write orders and markers"),
        Need::required(Right::topic(Read, own()), "its services and the monitor read them"),
        Need::required(Right::topic(Delete, own()), "deletes its topics at the end"),
        Need::required(Right::group(Read, own()), "its services join groups and commit"),
        Need::required(Right::group(Delete, own()), "deletes its groups at the end"),
        Need::required(Right::transactional_id(Write, own()), "ship writes in transactions"),
    ];
    needs.extend(of_outbox.map(|right| Need::optional(right, "with --postgres, for its outbox's checkpoint")));
    needs
}
