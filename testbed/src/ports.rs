//! Loopback ports for servers that must be told theirs before they start, and that keep it across a restart.
//!
//! A port that the system picked could go to any other socket in the meantime. These lie below its range, which
//! begins at 32768 on Linux. Each process claims whole blocks of them, by listening on a block's first port.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

const PORTS: Range<u16> = 20_000..32_000;
const BLOCK: u16 = 200;

struct Claims {
    held: Vec<TcpListener>,
    unused: Range<u16>,
}

impl Claims {
    const NONE: Claims = Claims { held: Vec::new(), unused: 0..0 };

    fn next(&mut self) -> Result<u16> {
        let listen = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        loop {
            if let Some(port) = self.unused.find(|port| listen(*port).is_some()) {
                return Ok(port);
            }
            let free = PORTS.step_by(BLOCK.into()).find_map(|first| Some((first, listen(first)?)));
            let (first, claim) = free.with_context(|| format!("the ports {PORTS:?} are taken; end other test runs"))?;
            self.held.push(claim);
            self.unused = first + 1..first + BLOCK;
        }
    }
}

/// No two calls give the same one, in this process or in another that is running.
pub(crate) fn free_addresses(count: usize) -> Result<Vec<String>> {
    static CLAIMS: Mutex<Claims> = Mutex::new(Claims::NONE);
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    (0..count).map(|_| Ok(format!("127.0.0.1:{}", claims.next()?))).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn two_claimants_never_get_the_same_port() {
        let (mut claimants, mut given) = ([Claims::NONE, Claims::NONE], HashSet::new());
        for turn in 0..3 * usize::from(BLOCK) {
            let port = claimants[turn % 2].next().unwrap();
            assert!(PORTS.contains(&port) && given.insert(port), "{port}");
        }
    }
}
