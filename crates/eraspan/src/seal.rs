//! State that passes through a client, which can neither read nor change it.

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::text::random_bytes;
use crate::{Error, ErrorKind, Result};

pub(crate) struct Seal {
    /// Starts every sealed text, and names the version of its format.
    prefix: &'static str,
    key: LessSafeKey,
}

fn failed<E>(_: E) -> Error {
    Error::new(ErrorKind::Internal, "a requestState could not be sealed")
}

impl Seal {
    /// Every process that has the same secret opens the same states.
    pub fn new(prefix: &'static str, secret: &[u8]) -> Result<Seal> {
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), prefix.as_bytes());
        let key = UnboundKey::new(&CHACHA20_POLY1305, derived.as_ref()).map_err(failed)?;
        Ok(Seal { prefix, key: LessSafeKey::new(key) })
    }

    pub fn random(prefix: &'static str) -> Result<Seal> {
        Seal::new(prefix, &random_bytes::<32>()?)
    }

    /// The text opens only with the same `binding`, which it does not contain.
    pub fn close(&self, mut content: Vec<u8>, binding: &[u8]) -> Result<String> {
        let nonce = random_bytes::<NONCE_LEN>()?;
        (self.key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(binding),
            &mut content,
        ))
        .map_err(failed)?;
        Ok(format!("{}{}", self.prefix, URL_SAFE_NO_PAD.encode([&nonce[..], &content].concat())))
    }

    pub fn open(&self, text: &str, binding: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = URL_SAFE_NO_PAD.decode(text.strip_prefix(self.prefix)?).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(binding), sealed);
        opened.ok().map(|content| content.to_vec())
    }
}
