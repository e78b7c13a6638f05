//! The least rights of the gateway's own login. It needs none unless it traces: clients act under their own.

use hopline_cluster::access::Operation::{Create, DescribeConfigs, Write};
use hopline_cluster::access::{Name, Need, Right};

pub fn rights(marker_topic: &str) -> Vec<Need> {
    let markers = |operation| Right::topic(operation, Name::literal(marker_topic));
    Need::least([
        Need::required(markers(Write), "with --trace, writes a marker for each record that it delivers"),
        Need::optional(markers(Create), "for `gateway init`"),
        Need::optional(Right::topic(DescribeConfigs, Name::Any), "to stamp up to each topic's own size limit"),
    ])
}
