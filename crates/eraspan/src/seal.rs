//! State that passes through a client or a store, which can neither read nor change it.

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
    Error::new(ErrorKind::Internal, "a state could not be encrypted")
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
    pub fn close(&self, content: Vec<u8>, binding: &[u8]) -> Result<String> {
        Ok(format!("{}{}", self.prefix, URL_SAFE_NO_PAD.encode(self.close_bytes(content, binding)?)))
    }

    pub fn open(&self, text: &str, binding: &[u8]) -> Option<Vec<u8>> {
        self.open_bytes(URL_SAFE_NO_PAD.decode(text.strip_prefix(self.prefix)?).ok()?, binding)
    }

    fn close_bytes(&self, mut content: Vec<u8>, binding: &[u8]) -> Result<Vec<u8>> {
        let nonce = random_bytes::<NONCE_LEN>()?;
        (self.key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(binding),
            &mut content,
        ))
        .map_err(failed)?;
        Ok([&nonce[..], &content].concat())
    }

    fn open_bytes(&self, mut bytes: Vec<u8>, binding: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(binding), sealed);
        opened.ok().map(|content| content.to_vec())
    }
}

/// Seals for one purpose with the current key, and opens what any key sealed, so that keys can be rotated.
pub struct Keyring {
    current: Seal,
    fallbacks: Vec<Seal>,
}

impl Keyring {
    /// `prefix` starts each sealed text, and names the purpose and the version of its format.
    pub fn new(prefix: &'static str, key: &str, fallbacks: &[String]) -> Result<Keyring> {
        let seal = |secret: &str| Seal::new(prefix, secret.as_bytes());
        Ok(Keyring {
            current: seal(key)?,
            fallbacks: fallbacks.iter().map(|key| seal(key)).collect::<Result<_>>()?,
        })
    }

    /// The text opens only with the same `binding`, which it does not contain.
    pub fn close(&self, content: Vec<u8>, binding: &[u8]) -> Result<String> {
        self.current.close(content, binding)
    }

    /// The content, and whether it was sealed with the current key.
    pub fn open(&self, text: &str, binding: &[u8]) -> Option<(Vec<u8>, bool)> {
        let by_fallback = || self.fallbacks.iter().find_map(|seal| Some((seal.open(text, binding)?, false)));
        self.current.open(text, binding).map(|content| (content, true)).or_else(by_fallback)
    }

    /// [`Keyring::close`], for where it need not be text.
    pub fn close_bytes(&self, content: Vec<u8>) -> Result<Vec<u8>> {
        self.current.close_bytes(content, &[])
    }

    /// Opens what [`Keyring::close_bytes`] gave.
    pub fn open_bytes(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        [&self.current]
            .into_iter()
            .chain(&self.fallbacks)
            .find_map(|seal| seal.open_bytes(sealed.to_vec(), &[]))
    }
}
