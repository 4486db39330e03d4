//! Raw JSON to and from serde's types, for handlers. Forwarding never comes here.

use serde::de::DeserializeOwned;
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Json, Object};

impl Json {
    /// Writes a value.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Json, serde_json::Error> {
        serde_json::to_vec(value).map(Json::from_valid)
    }

    /// Reads the value as a `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_slice(self.as_bytes())
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Json {
        Json::from_valid(value.to_string())
    }
}

/// With serde_json, the bytes are written as they are.
impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_slice::<&RawValue>(self.as_bytes()).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}
