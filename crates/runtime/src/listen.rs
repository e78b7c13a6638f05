//! Addresses to listen on.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use tokio::net::TcpListener;

/// `HOST:PORT`, resolved once, so that what is checked is what is bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// As it was typed.
    pub host: String,
    pub socket: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {}", explain(cause, flag))]
pub struct BindError {
    address: Address,
    flag: &'static str,
    cause: io::Error,
}

impl Address {
    /// Gives the listener and its own address, which differs when the port was 0. An error names `flag` as the remedy.
    pub async fn bind(&self, flag: &'static str) -> Result<(TcpListener, Address), BindError> {
        let failed = |cause| BindError { address: self.clone(), flag, cause };
        let listener = TcpListener::bind(self.socket).await.map_err(failed)?;
        let socket = listener.local_addr().map_err(failed)?;
        Ok((listener, Address { host: self.host.clone(), socket }))
    }

    pub fn is_loopback(&self) -> bool {
        self.socket.ip().to_canonical().is_loopback()
    }
}

fn explain(cause: &io::Error, flag: &str) -> String {
    match cause.kind() {
        ErrorKind::AddrInUse => format!("the port is in use; stop what has it, or choose another with {flag}"),
        ErrorKind::AddrNotAvailable => format!("this machine has no such address; give {flag} one of its own"),
        ErrorKind::PermissionDenied => format!("this user may not use the port; give {flag} one above 1023"),
        _ => format!("{cause}; check {flag}"),
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        let text = text.trim();
        let is_host = |host: &str| !host.is_empty() && (host.starts_with('[') || !host.contains([':', '/']));
        let (host, _) = text
            .rsplit_once(':')
            .filter(|(host, port)| is_host(host) && port.parse::<u16>().is_ok())
            .ok_or("expected HOST:PORT, such as 127.0.0.1:8642, [::1]:8642, or 0.0.0.0:8642 for every interface")?;
        // IPv4 sorts first, and is what most clients try for a name such as `localhost`.
        let socket = text.to_socket_addrs().ok().and_then(Iterator::min);
        let socket = socket.ok_or_else(|| format!("cannot resolve {host}; check the name, or give an IP address"))?;
        Ok(Address { host: host.to_owned(), socket })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port() {
        for (text, is_loopback) in [
            ("127.0.0.1:0", true),
            (" localhost:80 ", true),
            ("[::1]:8642", true),
            ("[::ffff:127.0.0.1]:8642", true),
            ("0.0.0.0:8642", false),
            ("[::]:8642", false),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().is_loopback(), is_loopback, "{text}");
        }
        for text in ["", "8642", ":8642", "localhost", "localhost:65536", "::1:8642", "http://localhost:8642"] {
            assert!(text.parse::<Address>().unwrap_err().contains("HOST:PORT"), "{text}");
        }
    }

    #[tokio::test]
    async fn a_busy_port_names_its_flag() {
        let (_first, taken) = "127.0.0.1:0".parse::<Address>().unwrap().bind("--listen").await.unwrap();
        assert_eq!(
            taken.bind("--other").await.unwrap_err().to_string(),
            format!("cannot listen on {taken}: the port is in use; stop what has it, or choose another with --other")
        );
    }
}
