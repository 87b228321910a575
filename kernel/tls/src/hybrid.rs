//! Key-exchange groups whose secret depends on ML-KEM-768 and on a QKD key.
//!
//! The two combiners are those of Rubio García et al., section 4.2.

use std::cell::Cell;

use rustls::crypto::aws_lc_rs::kx_group::MLKEM768;
use rustls::crypto::{ActiveKeyExchange, CompletedKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup};

const KEY_BYTES: usize = 32;

thread_local! {
    static LENT_KEY: Cell<Option<SharedSecret>> = const { Cell::new(None) };
}

/// rustls's groups are static and take no argument, so a handshake's key reaches them this way.
pub fn lending<T>(key: Option<&[u8]>, start_handshake: impl FnOnce() -> T) -> T {
    LENT_KEY.set(key.map(SharedSecret::from));
    let started = start_handshake();
    LENT_KEY.set(None);
    started
}

fn lent_key() -> Result<SharedSecret, Error> {
    LENT_KEY
        .take()
        .filter(|key| key.secret_bytes().len() == KEY_BYTES)
        .ok_or_else(|| Error::General("a hybrid handshake needs a QKD key of 256 bits".into()))
}

#[derive(Clone, Copy, Debug)]
pub enum Combiner {
    Concatenation,
    Xor,
}

impl Combiner {
    fn combine(self, kem: &SharedSecret, qkd: &SharedSecret) -> SharedSecret {
        let (kem, qkd) = (kem.secret_bytes(), qkd.secret_bytes());
        SharedSecret::from(match self {
            Self::Concatenation => [kem, qkd].concat(),
            Self::Xor => kem.iter().zip(qkd).map(|(left, right)| left ^ right).collect(),
        })
    }
}

impl SupportedKxGroup for Combiner {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Ok(Box::new(Started { combiner: *self, qkd: lent_key()?, kem: MLKEM768.start()? }))
    }

    fn start_and_complete(&self, client_share: &[u8]) -> Result<CompletedKeyExchange, Error> {
        let (qkd, kem) = (lent_key()?, MLKEM768.start_and_complete(client_share)?);
        let secret = self.combine(&kem.secret, &qkd);
        Ok(CompletedKeyExchange { group: self.name(), pub_key: kem.pub_key, secret })
    }

    /// From the range that RFC 8446, section 4.2.7, leaves for private use.
    fn name(&self) -> NamedGroup {
        NamedGroup::Unknown(match self {
            Self::Concatenation => 0xFE51,
            Self::Xor => 0xFE52,
        })
    }
}

struct Started {
    combiner: Combiner,
    qkd: SharedSecret,
    kem: Box<dyn ActiveKeyExchange>,
}

impl ActiveKeyExchange for Started {
    fn complete(self: Box<Self>, server_share: &[u8]) -> Result<SharedSecret, Error> {
        Ok(self.combiner.combine(&self.kem.complete(server_share)?, &self.qkd))
    }

    fn pub_key(&self) -> &[u8] {
        self.kem.pub_key()
    }

    fn group(&self) -> NamedGroup {
        self.combiner.name()
    }
}
