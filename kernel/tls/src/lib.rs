//! TLS 1.3 without I/O: bytes in, bytes out. `qkdnet_kernel/_tls.pyi` documents each call.

mod config;
mod hybrid;
mod sealing;

use pyo3::prelude::*;

pyo3::create_exception!(_tls, TlsError, pyo3::exceptions::PyException);

fn failure(error: impl ToString) -> PyErr {
    TlsError::new_err(error.to_string())
}

#[pymodule]
mod _tls {
    use std::io::{Read, Write};
    use std::sync::Mutex;

    use pyo3::prelude::*;
    use rustls::pki_types::ServerName;
    use rustls::server::{Accepted, AcceptedAlert, Acceptor};

    #[pymodule_export]
    use super::TlsError;
    #[pymodule_export]
    use super::sealing::GcmSiv;
    use super::{config, failure, hybrid};

    type Bytes = Vec<u8>;

    #[pyclass(frozen)]
    struct Credentials(config::Credentials);

    #[pymethods]
    impl Credentials {
        #[new]
        fn new(authority: &[u8], chain: &[u8], key: &[u8]) -> PyResult<Self> {
            config::Credentials::from_pem(authority, chain, key).map(Self).map_err(failure)
        }

        fn connect(
            &self,
            server_name: String,
            group: &str,
            protocols: Vec<Bytes>,
            qkd_key: Option<&[u8]>,
        ) -> PyResult<Connection> {
            let name = ServerName::try_from(server_name).map_err(failure)?;
            let config = self.0.client(group, protocols).map_err(failure)?;
            hybrid::lending(qkd_key, || rustls::ClientConnection::new(config, name))
                .map(Connection::new)
                .map_err(failure)
        }
    }

    #[pyclass]
    struct Greeting {
        acceptor: Mutex<Acceptor>,
        hello: Mutex<Option<Accepted>>,
        #[pyo3(get)]
        groups: Vec<&'static str>,
        #[pyo3(get)]
        protocols: Vec<Bytes>,
        #[pyo3(get)]
        alert: Bytes,
    }

    #[pymethods]
    impl Greeting {
        #[new]
        fn new() -> Self {
            let (acceptor, hello) = Default::default();
            Self { acceptor, hello, groups: vec![], protocols: vec![], alert: vec![] }
        }

        fn receive(&mut self, mut wire: &[u8]) -> PyResult<Option<Bytes>> {
            while !wire.is_empty() {
                let acceptor = self.acceptor.get_mut().map_err(failure)?;
                acceptor.read_tls(&mut wire).map_err(failure)?;
                let accepted = acceptor.accept();
                if let Some(accepted) = accepted.map_err(|refusal| self.refuse(refusal))? {
                    let hello = accepted.client_hello();
                    let offered = hello.named_groups().unwrap_or_default();
                    let known = config::GROUPS.iter().filter(|(_, g)| offered.contains(&g.name()));
                    self.groups = known.map(|(name, _)| *name).collect();
                    self.protocols = hello.alpn().into_iter().flatten().map(Vec::from).collect();
                    self.hello = Mutex::new(Some(accepted));
                    return Ok(Some(wire.to_vec()));
                }
            }
            Ok(None)
        }

        fn answer(
            &mut self,
            credentials: &Credentials,
            group: &str,
            protocols: Vec<Bytes>,
            qkd_key: Option<&[u8]>,
            anonymous_clients: bool,
        ) -> PyResult<Connection> {
            let hello = self.hello.get_mut().map_err(failure)?.take();
            let hello = hello.ok_or_else(|| failure("there is no hello to answer"))?;
            let config =
                credentials.0.server(group, protocols, anonymous_clients).map_err(failure)?;
            hybrid::lending(qkd_key, || hello.into_connection(config))
                .map(Connection::new)
                .map_err(|refusal| self.refuse(refusal))
        }
    }

    impl Greeting {
        fn refuse(&mut self, (error, mut alert): (rustls::Error, AcceptedAlert)) -> PyErr {
            alert.write_all(&mut self.alert).map_or_else(failure, |()| failure(error))
        }
    }

    #[pyclass]
    struct Connection {
        tls: rustls::Connection,
        #[pyo3(get)]
        peer_has_closed: bool,
    }

    impl Connection {
        fn new(tls: impl Into<rustls::Connection>) -> Self {
            let mut tls = tls.into();
            tls.set_buffer_limit(None); // the caller drains it after each write
            Self { tls, peer_has_closed: false }
        }
    }

    #[pymethods]
    impl Connection {
        fn receive(&mut self, mut wire: &[u8]) -> PyResult<Bytes> {
            let mut plain = Vec::with_capacity(wire.len());
            while !wire.is_empty() && !self.peer_has_closed {
                self.tls.read_tls(&mut wire).map_err(failure)?;
                let state = self.tls.process_new_packets().map_err(failure)?;
                let ready = state.plaintext_bytes_to_read() as u64;
                self.tls.reader().take(ready).read_to_end(&mut plain).map_err(failure)?;
                self.peer_has_closed = state.peer_has_closed();
            }
            Ok(plain)
        }

        fn write(&mut self, plain: &[u8]) -> PyResult<()> {
            self.tls.writer().write_all(plain).map_err(failure)
        }

        fn close(&mut self) {
            self.tls.send_close_notify();
        }

        fn outgoing(&mut self) -> PyResult<Bytes> {
            let mut wire = Vec::new();
            while self.tls.wants_write() {
                self.tls.write_tls(&mut wire).map_err(failure)?;
            }
            Ok(wire)
        }

        fn export(&self, label: &[u8]) -> PyResult<Bytes> {
            self.tls.export_keying_material(vec![0; 32], label, None).map_err(failure)
        }

        #[getter]
        fn is_handshaking(&self) -> bool {
            self.tls.is_handshaking()
        }
    }
}
