//! One end's certificates, and the TLS 1.3 configuration of each handshake.

use std::sync::Arc;

use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::aws_lc_rs::{self, cipher_suite, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use rustls::{ClientConfig, Error, RootCertStore, ServerConfig};

use crate::hybrid::Combiner;

pub static GROUPS: &[(&str, &dyn SupportedKxGroup)] = &[
    ("X25519", kx_group::X25519),
    ("MLKEM768", kx_group::MLKEM768),
    ("X25519MLKEM768", kx_group::X25519MLKEM768),
    ("MLKEM768-QKD-concatenation", &Combiner::Concatenation),
    ("MLKEM768-QKD-xor", &Combiner::Xor),
];

pub struct Credentials {
    own: Arc<SingleCertAndKey>,
    servers: Arc<WebPkiServerVerifier>,
    clients: Arc<dyn ClientCertVerifier>,
}

impl Credentials {
    pub fn from_pem(authority: &[u8], chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        for root in certificates(authority)? {
            roots.add(root)?;
        }
        let roots = Arc::new(roots);
        let key = PrivateKeyDer::from_pem_slice(key).map_err(general)?;
        Ok(Self {
            own: Arc::new(CertifiedKey::from_der(certificates(chain)?, key, &provider)?.into()),
            servers: WebPkiServerVerifier::builder_with_provider(roots.clone(), provider.clone())
                .build()
                .map_err(general)?,
            clients: WebPkiClientVerifier::builder_with_provider(roots, provider)
                .build()
                .map_err(general)?,
        })
    }

    /// Resumption is off at both ends, so that every session has a key exchange of its own.
    pub fn client(&self, group: &str, protocols: Vec<Vec<u8>>) -> Result<Arc<ClientConfig>, Error> {
        let mut config = ClientConfig::builder_with_provider(provider_with_only(group)?)
            .with_protocol_versions(&[&TLS13])?
            .with_webpki_verifier(self.servers.clone())
            .with_client_cert_resolver(self.own.clone());
        config.alpn_protocols = protocols;
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config))
    }

    pub fn server(
        &self,
        group: &str,
        protocols: Vec<Vec<u8>>,
        anonymous_clients: bool,
    ) -> Result<Arc<ServerConfig>, Error> {
        let clients = match anonymous_clients {
            true => WebPkiClientVerifier::no_client_auth(),
            false => self.clients.clone(),
        };
        let mut config = ServerConfig::builder_with_provider(provider_with_only(group)?)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self.own.clone());
        config.alpn_protocols = protocols;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

/// With one group on offer, there is nothing weaker to be talked down to.
fn provider_with_only(group: &str) -> Result<Arc<CryptoProvider>, Error> {
    let (_, group) =
        GROUPS.iter().find(|(name, _)| *name == group).ok_or_else(|| general("unknown group"))?;
    Ok(Arc::new(CryptoProvider {
        cipher_suites: vec![cipher_suite::TLS13_AES_256_GCM_SHA384],
        kx_groups: vec![*group],
        ..aws_lc_rs::default_provider()
    }))
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(general)
}

fn general(error: impl ToString) -> Error {
    Error::General(error.to_string())
}
