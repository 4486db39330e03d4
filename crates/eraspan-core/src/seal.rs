//! Authenticated encryption for state that passes through a client or a store, SHA-256 digests, and random tokens.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orion::hazardous::aead::chacha20poly1305::{self, Nonce, SecretKey};
use orion::hazardous::hash::sha2::sha256::Sha256;
use orion::hazardous::mac::hmac::sha256 as hmac;

use crate::{Error, ErrorKind, Result};

const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;

/// The SHA-256 digest. Comparing two takes constant time.
pub use orion::hazardous::hash::sha2::sha256::Digest;

/// The SHA-256 digest of some bytes.
#[expect(
    clippy::expect_used,
    reason = "it fails only for a hasher that is reused, or for more than 2^61 bytes"
)]
pub fn sha256(bytes: impl AsRef<[u8]>) -> Digest {
    Sha256::digest(bytes.as_ref()).expect("a new hasher takes any slice")
}

/// The start of a text's digest in hexadecimal, as a name that does not give the text away.
pub fn hashed_name(text: &str, bytes: usize) -> String {
    hex::encode(&sha256(text).as_ref()[..bytes])
}

/// Bytes from the system's random number generator.
fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let unavailable = |_| Error::new(ErrorKind::Internal, "the system's random number generator failed");
    getrandom::fill(&mut bytes).map_err(unavailable)?;
    Ok(bytes)
}

/// A text that nobody can guess, fit for a URL or a header.
pub fn random_token() -> Result<String> {
    Ok(URL_SAFE_NO_PAD.encode(random_bytes::<24>()?))
}

/// Encrypts and authenticates with ChaCha20-Poly1305, under a key that is derived for one purpose.
pub struct Seal {
    /// Starts every sealed text, and names the version of its format.
    prefix: &'static str,
    key: SecretKey,
}

fn failed<E>(_: E) -> Error {
    Error::new(ErrorKind::Internal, "a state could not be encrypted")
}

impl Seal {
    /// Every process that has the same secret opens the same states.
    pub fn new(prefix: &'static str, secret: &[u8]) -> Result<Seal> {
        let secret = hmac::SecretKey::from_slice(secret).map_err(failed)?;
        let derived = hmac::HmacSha256::hmac(&secret, prefix.as_bytes()).map_err(failed)?;
        Ok(Seal { prefix, key: SecretKey::from_slice(derived.unprotected_as_bytes()).map_err(failed)? })
    }

    /// Only this process can open its states.
    pub fn random(prefix: &'static str) -> Result<Seal> {
        Seal::new(prefix, &random_bytes::<32>()?)
    }

    /// The text opens only with the same `binding`, which it does not contain.
    pub fn close(&self, content: Vec<u8>, binding: &[u8]) -> Result<String> {
        Ok(format!("{}{}", self.prefix, URL_SAFE_NO_PAD.encode(self.close_bytes(content, binding)?)))
    }

    /// The content of a text from [`Seal::close`].
    pub fn open(&self, text: &str, binding: &[u8]) -> Option<Vec<u8>> {
        self.open_bytes(&URL_SAFE_NO_PAD.decode(text.strip_prefix(self.prefix)?).ok()?, binding)
    }

    fn keyed_hash(&self, content: &[u8]) -> Result<String> {
        let key = hmac::SecretKey::from_slice(self.key.unprotected_as_bytes()).map_err(failed)?;
        let hash = hmac::HmacSha256::hmac(&key, content).map_err(failed)?;
        Ok(URL_SAFE_NO_PAD.encode(hash.unprotected_as_bytes()))
    }

    fn close_bytes(&self, content: Vec<u8>, binding: &[u8]) -> Result<Vec<u8>> {
        let nonce = random_bytes::<NONCE_BYTES>()?;
        let mut sealed = nonce.to_vec();
        sealed.resize(NONCE_BYTES + content.len() + TAG_BYTES, 0);
        chacha20poly1305::seal(
            &self.key,
            &Nonce::from(nonce),
            &content,
            Some(binding),
            &mut sealed[NONCE_BYTES..],
        )
        .map_err(failed)?;
        Ok(sealed)
    }

    fn open_bytes(&self, bytes: &[u8], binding: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let mut content = vec![0; sealed.len().checked_sub(TAG_BYTES)?];
        chacha20poly1305::open(&self.key, &Nonce::from(*nonce), sealed, Some(binding), &mut content).ok()?;
        Some(content)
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

    /// The HMAC of `content` under each key, the current one first. Without a key, even a short name cannot be guessed
    /// from it. A keyring that is used for this should seal nothing.
    pub fn keyed_hashes(&self, content: &[u8]) -> Result<Vec<String>> {
        [&self.current].into_iter().chain(&self.fallbacks).map(|seal| seal.keyed_hash(content)).collect()
    }

    /// [`Keyring::close`], for where it need not be text.
    pub fn close_bytes(&self, content: Vec<u8>) -> Result<Vec<u8>> {
        self.current.close_bytes(content, &[])
    }

    /// Opens what [`Keyring::close_bytes`] gave.
    pub fn open_bytes(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        [&self.current].into_iter().chain(&self.fallbacks).find_map(|seal| seal.open_bytes(sealed, &[]))
    }
}
