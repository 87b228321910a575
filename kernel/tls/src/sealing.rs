//! AES-256-GCM-SIV (RFC 8452) for stored rows. OpenSSL's takes one block at a time, and AWS-LC's,
//! which rustls brings along, is ten times as fast.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::error::Unspecified;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(frozen)]
pub struct GcmSiv(LessSafeKey);

#[pymethods]
impl GcmSiv {
    #[new]
    fn new(key: &[u8]) -> PyResult<Self> {
        let key = UnboundKey::new(&AES_256_GCM_SIV, key).map_err(refusal("a key has 32 bytes"))?;
        Ok(Self(LessSafeKey::new(key)))
    }

    fn seal(&self, nonce: &[u8], plain: &[u8], name: &[u8]) -> PyResult<Vec<u8>> {
        let own =
            Nonce::try_assume_unique_for_key(nonce).map_err(refusal("a nonce has 12 bytes"))?;
        let mut row = [nonce, plain, &[0; 16]].concat();
        let (text, tag) = row[NONCE_LEN..].split_at_mut(plain.len());
        let sealing = self.0.seal_in_place_separate_tag(own, Aad::from(name), text);
        tag.copy_from_slice(sealing.map_err(refusal("the text is too long"))?.as_ref());
        Ok(row)
    }

    fn open(&self, row: &[u8], name: &[u8]) -> Option<Vec<u8>> {
        let (&nonce, sealed) = row.split_first_chunk()?;
        let (nonce, mut text) = (Nonce::assume_unique_for_key(nonce), sealed.to_vec());
        let size = self.0.open_in_place(nonce, Aad::from(name), &mut text).ok()?.len();
        text.truncate(size);
        Some(text)
    }
}

fn refusal(reason: &'static str) -> impl Fn(Unspecified) -> PyErr {
    move |_| PyValueError::new_err(reason)
}
