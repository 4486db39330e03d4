//! Checks JSON against a JSON Schema. Without the feature `validation`, every schema and every value passes.

use std::collections::BTreeMap;
use std::sync::Arc;

#[cfg(feature = "validation")]
use jsonschema::json::JsonText;
use parking_lot::Mutex;

use crate::{Json, Object};

/// Schemas may be made at run time, so only this many are kept, and none that is larger than [`MAX_CACHED_BYTES`].
const MAX_CACHED: usize = 256;
const MAX_CACHED_BYTES: usize = 256 << 10;

static CACHE: Mutex<BTreeMap<(Vec<u8>, bool), Validator>> = Mutex::new(BTreeMap::new());

#[cfg(feature = "validation")]
type Compiled = jsonschema::Validator<JsonText>;
#[cfg(not(feature = "validation"))]
type Compiled = ();

/// A compiled schema. Clones share it.
#[derive(Clone)]
#[cfg_attr(not(feature = "validation"), expect(dead_code, reason = "nothing is checked"))]
pub struct Validator(Arc<Compiled>);

#[cfg(feature = "validation")]
impl Validator {
    /// Compiles a schema in the dialect that it names, or as 2020-12. It reads no file and no URL.
    fn new(schema: &Json, asserts_formats: bool) -> Result<Validator, String> {
        let options =
            jsonschema::options_for::<JsonText>().offline().should_validate_formats(asserts_formats);
        let compiled = options.build(&super::decode(schema)?);
        compiled
            .map(|compiled| Validator(Arc::new(compiled)))
            .map_err(|error| super::faults::of_schema(&error))
    }

    /// The error names the fields and the rules that they break, and quotes no value.
    pub fn check(&self, value: &Json) -> Result<(), String> {
        /// Finding every fault takes memory for each, so in a larger value only one is named.
        const MAX_BYTES_FOR_ALL_FAULTS: usize = 64 << 10;
        let document = JsonText::parse(value.as_bytes()).map_err(|error| super::cause(&error))?;
        if self.0.is_valid(document.root()) {
            Ok(())
        } else if value.as_bytes().len() <= MAX_BYTES_FOR_ALL_FAULTS {
            Err(super::faults::of_value(self.0.iter_errors(document.root())))
        } else {
            Err(super::faults::of_value(self.0.validate(document.root()).err()))
        }
    }
}

#[cfg(not(feature = "validation"))]
impl Validator {
    /// Takes any schema.
    fn new(_: &Json, _: bool) -> Result<Validator, String> {
        Ok(Validator(Arc::default()))
    }

    /// Takes any value.
    pub fn check(&self, _: &Json) -> Result<(), String> {
        Ok(())
    }
}

impl Validator {
    /// Whether the feature `validation` is on.
    pub const IS_ENABLED: bool = cfg!(feature = "validation");

    /// For arguments and answers, whose formats are enforced too.
    pub fn of_input(schema: &Json) -> Result<Validator, String> {
        Validator::cached(schema, true)
    }

    /// For results. A format is only an annotation there, as JSON Schema has it: crates write values such as URLs
    /// that a strict reading refuses, and the tool has already run.
    pub fn of_output(schema: &Json) -> Result<Validator, String> {
        Validator::cached(schema, false)
    }

    /// A form's schema comes anew with each request.
    fn cached(schema: &Json, asserts_formats: bool) -> Result<Validator, String> {
        let key = (schema.as_bytes().to_vec(), asserts_formats);
        if let Some(known) = CACHE.lock().get(&key) {
            return Ok(known.clone());
        }
        let validator = Validator::new(schema, asserts_formats)?;
        if schema.as_bytes().len() <= MAX_CACHED_BYTES {
            let mut cache = CACHE.lock();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(key, validator.clone());
        }
        Ok(validator)
    }

    /// Checks a tool's result against its `outputSchema`, which does not apply to a failure.
    pub fn check_result(&self, result: &Object) -> Result<(), String> {
        if !Validator::IS_ENABLED || result.is_true("isError") {
            return Ok(());
        }
        let content = result.get("structuredContent").ok_or_else(|| "it has no structuredContent".to_owned());
        let checked = content.and_then(|content| self.check(&content));
        checked.map_err(|why| format!("the tool's result does not fit its outputSchema: {why}"))
    }
}
