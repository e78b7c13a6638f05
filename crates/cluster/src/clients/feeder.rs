//! Keeps librdkafka's clients supplied with OAuth tokens.
//!
//! `rdkafka`'s refresh callback will not do: it drops SASL extensions, is never called for an admin client, and
//! starves a consumer that is not being polled.

use std::ffi::{CStr, CString, c_char};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use rdkafka::admin::AdminClient;
use rdkafka::bindings::rd_kafka_oauthbearer_set_token;
use rdkafka::client::{DefaultClientContext, NativeClient};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{FutureProducer, Producer};
use rdkafka::types::RDKafkaRespErr;
use tracing::warn;

use crate::login::{Token, Tokens};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// librdkafka uses a token's lifetime only to ask for the next, and we bring that unasked.
const CLAIMED_LIFETIME: Duration = Duration::from_secs(10 * 365 * 86_400);

/// A kind of client that [`Clients`](super::Clients) can make.
pub trait Native: Send + Sync + 'static {
    fn native(&self) -> &NativeClient;
}

impl Native for AdminClient<DefaultClientContext> {
    fn native(&self) -> &NativeClient {
        self.inner().native_client()
    }
}

impl Native for BaseConsumer {
    fn native(&self) -> &NativeClient {
        self.client().native_client()
    }
}

impl Native for FutureProducer {
    fn native(&self) -> &NativeClient {
        self.client().native_client()
    }
}

#[derive(Clone)]
pub struct Feeder {
    tokens: Arc<Tokens>,
    /// Keys and values in turn.
    extensions: Vec<CString>,
}

impl Feeder {
    pub fn new(tokens: Tokens, extensions: &[(String, String)]) -> KafkaResult<Self> {
        let extensions =
            extensions.iter().flat_map(|(key, value)| [key, value]).map(|text| CString::new(text.as_str()));
        Ok(Self { tokens: Arc::new(tokens), extensions: extensions.collect::<Result<_, _>>()? })
    }

    pub fn feed(&self, client: &Arc<impl Native>) -> KafkaResult<()> {
        let token = self.tokens.get().map_err(|fault| KafkaError::ClientCreation(fault.to_string()))?;
        self.set(client.native(), &token).map_err(KafkaError::ClientCreation)?;
        let (feeder, client) = (self.clone(), Arc::downgrade(client));
        let thread =
            thread::Builder::new().name("tokens".to_owned()).spawn(move || feeder.keep_feeding(&client, token));
        thread.map(drop).map_err(|error| KafkaError::ClientCreation(error.to_string()))
    }

    fn keep_feeding(&self, client: &Weak<impl Native>, mut given: Token) {
        let mut told = None;
        while client.strong_count() > 0 {
            let result = self.tokens.get().map_err(|fault| fault.to_string()).and_then(|token| {
                if token.0.expose() != given.0.expose()
                    && let Some(client) = client.upgrade()
                {
                    self.set(client.native(), &token)?;
                    given = token;
                }
                Ok(())
            });
            let failure = result.err();
            if let Some(cause) = failure.as_ref().filter(|_| failure != told) {
                warn!("{cause}");
            }
            told = failure;
            thread::sleep(LOOK_EVERY);
        }
    }

    #[expect(unsafe_code, reason = "rdkafka has no safe way to set a token")]
    fn set(&self, client: &NativeClient, token: &Token) -> Result<(), String> {
        let value = CString::new(token.0.expose()).unwrap_or_default();
        let mut extensions: Vec<_> = self.extensions.iter().map(|text| text.as_ptr()).collect();
        let until = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + CLAIMED_LIFETIME;
        let mut cause = [0u8; 512];
        // SAFETY: the client is borrowed, so it is alive, and the call takes its lock. Every string ends in a NUL,
        // outlives the call and is copied by it. Each length is that of its buffer.
        let code = unsafe {
            rd_kafka_oauthbearer_set_token(
                client.ptr(),
                value.as_ptr(),
                until.as_millis() as i64,
                c"hopline".as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                cause.as_mut_ptr().cast::<c_char>(),
                cause.len(),
            )
        };
        if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Ok(());
        }
        let cause = CStr::from_bytes_until_nul(&cause).unwrap_or_default().to_string_lossy();
        Err(format!("librdkafka will not take the token or its extensions: {cause}"))
    }
}
