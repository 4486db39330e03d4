//! An issuer that publishes its metadata and its keys, and signs whatever it is given.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

pub struct Key {
    pub id: &'static str,
    private: EncodingKey,
}

impl Key {
    pub fn new(id: &'static str) -> Key {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Key { id, private: EncodingKey::from_ec_der(&pair.serialize_der()) }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.id.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &self.private).unwrap()
    }
}

#[derive(Default)]
pub struct Published {
    keys: Vec<Value>,
    pub is_down: bool,
    pub key_readings: usize,
}

pub struct Issuer {
    pub url: String,
    pub published: Arc<Mutex<Published>>,
}

impl Issuer {
    pub fn start() -> Issuer {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = Issuer {
            url: format!("http://{}/realm", listener.local_addr().unwrap()),
            published: Arc::default(),
        };
        let (url, published) = (issuer.url.clone(), issuer.published.clone());
        std::thread::spawn(move || {
            for mut socket in listener.incoming().map_while(Result::ok) {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let mut published = published.lock().unwrap();
                let (status, body) = match head.first().and_then(|line| line.split(' ').nth(1)) {
                    _ if published.is_down => continue,
                    Some("/realm/.well-known/openid-configuration") => {
                        (200, json!({"issuer": url, "jwks_uri": format!("{url}/keys")}))
                    }
                    Some("/realm/keys") => {
                        published.key_readings += 1;
                        (200, json!({"keys": published.keys}))
                    }
                    _ => (404, json!({})),
                };
                _ = write!(socket, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}");
            }
        });
        issuer
    }

    /// Publishes this key in place of any other, beside some that must not be used.
    pub fn publish(&self, key: &Key) {
        let mut public = json!(Jwk::from_encoding_key(&key.private, Algorithm::ES256).unwrap());
        public["kid"] = key.id.into();
        let secret = json!({"kty": "oct", "kid": "secret", "k": "c2VjcmV0"});
        self.published.lock().unwrap().keys = vec![json!({"kty": "unheard-of"}), secret, public];
    }
}
