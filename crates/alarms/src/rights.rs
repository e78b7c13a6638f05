//! The least rights of the processor and of its operator's commands.

use hopline_cluster::access::Operation::{Create, Describe, Read, Write};
use hopline_cluster::access::{Name, Need, Right};

use crate::jaws::{Names, Topic};

pub fn rights(names: &Names) -> Vec<Need> {
    let own = || Name::prefixed(&names.own(""));
    let mut needs = vec![
        Need::required(Right::topic(Read, own()), "a new leader reads the snapshot and the log"),
        Need::required(Right::topic(Write, own()), "the leader writes them"),
        Need::required(Right::transactional_id(Write, own()), "in transactions"),
        Need::optional(Right::topic(Create, own()), "for `alarms init`"),
    ];
    for topic in Topic::ALL {
        let right = |operation| Right::topic(operation, Name::literal(&names.of(topic)));
        needs.push(Need::optional(right(Create), "for `alarms init`"));
        needs.extend(match topic {
            Topic::Systems | Topic::Locations => {
                vec![
                    Need::required(right(Describe), "checks that it is there"),
                    Need::optional(right(Read), "for `filter` and `export`"),
                ]
            }
            _ => vec![Need::required(right(Read), "follows it")],
        });
        needs.push(match topic >= Topic::Overrides {
            true => Need::required(right(Write), "keeps it as the rules say"),
            false => Need::optional(right(Write), "for `import`, `raise` and `clear`"),
        });
    }
    Need::least(needs)
}
