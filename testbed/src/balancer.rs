//! A TCP balancer that knows nothing of Kafka, as users put in front of their gateways.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// The hosts of all that tests start. They are equally long.
const HOSTS: [&[u8; 9]; 2] = [b"127.0.0.1", b"localhost"];
/// A host, a colon, five digits and the byte that ends them.
const ADDRESS_BYTES_MAX: usize = 16;

/// Gives each connection to the next backend that takes it. It stops accepting when dropped.
pub struct Balancer {
    address: String,
    backends: Arc<Mutex<Vec<String>>>,
    told: Arc<Mutex<BTreeSet<u16>>>,
}

impl Balancer {
    /// Listens on a free loopback port. Backends come later, since they advertise this address.
    pub fn start() -> Balancer {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("its address").to_string();
        let backends = Arc::new(Mutex::new(Vec::<String>::new()));
        let shared = Arc::downgrade(&backends);
        let told = Arc::new(Mutex::new(BTreeSet::new()));
        let ports = told.clone();
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let Some(backends) = shared.upgrade() else { return };
                let backends = backends.lock().expect("no panic under the lock").clone();
                let mut in_turn = (0..backends.len()).map(|step| &backends[(turn + step) % backends.len()]);
                if let Some(backend) = in_turn.find_map(|address| TcpStream::connect(address).ok()) {
                    let (client, backend) = (Arc::new(client), Arc::new(backend));
                    let ports = ports.clone();
                    relay(client.clone(), backend.clone(), |_| ());
                    relay(backend, client, move |bytes| {
                        ports.lock().expect("no panic under the lock").extend(ports_in(bytes));
                    });
                }
            }
        });
        Balancer { address, backends, told }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn add(&self, backend: &str) {
        self.backends.lock().expect("no panic under the lock").push(backend.to_owned());
    }

    /// Every loopback address that was sent to a client in plain text, as `127.0.0.1:PORT`.
    ///
    /// A client can dial only these and its bootstrap address.
    pub fn addresses_told(&self) -> Vec<String> {
        self.told.lock().expect("no panic under the lock").iter().map(|port| format!("127.0.0.1:{port}")).collect()
    }
}

/// `watch` sees all that passes, in pieces that overlap by the length of an address.
fn relay(from: Arc<TcpStream>, to: Arc<TcpStream>, watch: impl Fn(&[u8]) + Send + 'static) {
    thread::spawn(move || {
        let copy = || -> io::Result<()> {
            to.set_nodelay(true)?;
            let (mut buffer, mut kept) = (vec![0; 64 << 10], 0);
            while let read @ 1.. = (&*from).read(&mut buffer[kept..])? {
                let end = kept + read;
                watch(&buffer[..end]);
                (&*to).write_all(&buffer[kept..end])?;
                kept = end.min(ADDRESS_BYTES_MAX);
                buffer.copy_within(end - kept..end, 0);
            }
            Ok(())
        };
        let _ = copy();
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// Kafka's messages give a port as four bytes after the host, and error texts give it after a colon.
fn ports_in(bytes: &[u8]) -> impl Iterator<Item = u16> {
    let starts = (0..bytes.len()).filter(|at| matches!(bytes[*at], b'1' | b'l' | b'L'));
    starts.filter_map(|at| match bytes[at..].split_first_chunk::<9>()? {
        (host, _) if !HOSTS.iter().any(|known| known.eq_ignore_ascii_case(host)) => None,
        (_, [0, 0, high, low, ..]) => Some(u16::from_be_bytes([*high, *low])),
        (_, [b':', rest @ ..]) => {
            let digits = rest.iter().position(|byte| !byte.is_ascii_digit())?;
            str::from_utf8(&rest[..digits]).ok()?.parse().ok()
        }
        _ => None,
    })
}

impl Drop for Balancer {
    fn drop(&mut self) {
        // The accepting thread wakes, and finds the list gone.
        self.backends = Arc::default();
        let _ = TcpStream::connect(&self.address);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_seen_in_both_forms_however_they_are_cut() {
        let (backend, balancer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Balancer::start());
        balancer.add(&backend.local_addr().unwrap().to_string());
        let mut client = TcpStream::connect(balancer.address()).unwrap();
        let (mut server, _) = backend.accept().unwrap();
        for byte in b"\x0alOcalhost\0\0\x23\x84 cannot reach 127.0.0.1:19093; from /127.0.0.1 itself" {
            server.write_all(&[*byte]).unwrap();
            let mut passed = [0];
            client.read_exact(&mut passed).unwrap();
            assert_eq!(passed, [*byte]);
        }
        assert_eq!(balancer.addresses_told(), ["127.0.0.1:9092", "127.0.0.1:19093"]);
    }
}
