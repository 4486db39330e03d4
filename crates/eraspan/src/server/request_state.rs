//! The `requestState` of a stateless round: the handler's state, and the schemas of the forms that it asked for.

use std::time::{Duration, SystemTime};

use eraspan_core::seal::Seal;
use serde_json::{Value, json};

use super::Server;
use crate::{Caller, Error, Json, Object, Request, Result, RpcError};

/// Starts every sealed text, and names the version of its format.
pub(super) const PREFIX: &str = "ess2.";
/// Comes before that, if the handler has no state of its own.
const FORMS_ONLY: &str = "forms.";

/// What one round leaves for the next.
#[derive(Default)]
pub(super) struct Resumed {
    pub state: Option<Json>,
    /// The schema of each form's answer, by its key.
    pub forms: Object,
}

impl Server {
    /// Reads what a request brings back.
    pub(super) fn open_state(&self, request: &Request, caller: &Caller) -> Result<Resumed> {
        let Some(sealed) = request.params().present("requestState") else { return Ok(Resumed::default()) };
        let (binding, seal) = (Binding::new(&self.0.name, request, caller), self.seal()?);
        let content = match sealed.as_str().as_deref().and_then(|text| text.strip_prefix(FORMS_ONLY)) {
            // Replicas need no common key for such a handler, since its forms can be learned again by running it.
            Some(forms) => binding.open(&seal, &forms.into(), SystemTime::now()).ok(),
            None => Some(binding.open(&seal, &sealed, SystemTime::now())?),
        };
        let content = content.and_then(|content| content.to_object()).unwrap_or_default();
        let forms = content.object("forms").unwrap_or_default().into_owned();
        Ok(Resumed { state: content.get("state"), forms })
    }

    /// There is none if nothing needs to be remembered.
    pub(super) fn seal_state(
        &self,
        Resumed { state, forms }: Resumed,
        lifetime: Duration,
        request: &Request,
        caller: &Caller,
    ) -> Result<Option<String>> {
        let (prefix, content) = match state {
            Some(state) => ("", Object::new().with("state", state).with("forms", forms)),
            None if forms.is_empty() => return Ok(None),
            None => (FORMS_ONLY, Object::new().with("forms", forms)),
        };
        let (binding, expires) =
            (Binding::new(&self.0.name, request, caller), SystemTime::now().checked_add(lifetime));
        Ok(Some(format!("{prefix}{}", binding.seal(&*self.seal()?, &content.into(), expires)?)))
    }
}

pub(super) fn refusal(why: &str) -> Error {
    RpcError::invalid_params(format!("this requestState {why}; start the request again without it")).into()
}

/// What a retry must have in common with the request that a state was made for.
struct Binding(Vec<u8>);

impl Binding {
    fn new(server: &str, request: &Request, caller: &Caller) -> Binding {
        // A client may write the same arguments in another order.
        let written = request.params().present("arguments").unwrap_or_else(|| Object::new().into());
        let mut arguments: Value = written.decode().unwrap_or_else(|_| written.to_string().into());
        arguments.sort_all_objects();
        Binding(
            json!([server, caller.principal(), request.method(), request.target(), arguments])
                .to_string()
                .into(),
        )
    }

    fn seal(&self, seal: &Seal, state: &Json, expires: Option<SystemTime>) -> Result<String> {
        seal.close(
            [&expires.map_or(u64::MAX, milliseconds).to_be_bytes(), state.as_bytes()].concat(),
            &self.0,
        )
    }

    fn open(&self, seal: &Seal, sealed: &Json, now: SystemTime) -> Result<Json> {
        let foreign = || refusal("was not issued here for this request, or was changed");
        let content = sealed.as_str().and_then(|sealed| seal.open(&sealed, &self.0)).ok_or_else(foreign)?;
        let (expires, state) = content.split_first_chunk().ok_or_else(foreign)?;
        if milliseconds(now) > u64::from_be_bytes(*expires) {
            return Err(refusal("has expired"));
        }
        Json::parse(state.to_vec()).map_err(|_| foreign())
    }
}

fn milliseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW: SystemTime = SystemTime::UNIX_EPOCH;

    fn seal() -> Seal {
        Seal::new(PREFIX, b"a secret of thirty-two characters").unwrap()
    }

    #[test]
    fn a_state_opens_until_it_expires() {
        let (binding, expires) = (Binding(b"request".into()), NOW + Duration::from_secs(60));
        let sealed = binding.seal(&seal(), &7.into(), Some(expires)).unwrap().into();
        assert_eq!(binding.open(&seal(), &sealed, expires).unwrap(), 7.into());
        let late = binding.open(&seal(), &sealed, expires + Duration::from_millis(1));
        assert!(late.unwrap_err().to_string().contains("expired"));
    }

    proptest! {
        #[test]
        fn a_changed_state_never_opens(state in ".{0,40}", place: prop::sample::Index, replacement in "[A-Za-z0-9_.-]") {
            let binding = Binding(Vec::new());
            let sealed = binding.seal(&seal(), &state.into(), None).unwrap();
            let (mut changed, place) = (sealed.clone(), place.index(sealed.len()));
            changed.replace_range(place..=place, &replacement);
            prop_assert_eq!(binding.open(&seal(), &changed.as_str().into(), NOW).is_ok(), changed == sealed);
        }
    }
}
