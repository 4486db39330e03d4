//! What a legacy handshake says about the client, and which of a server's lists belong to that.

use eraspan_core::Caller;
use eraspan_core::seal::hashed_name;
use eraspan_proto::{ClientCapabilities, Era, Json, Object, detect};

use crate::UpstreamOptions;

/// The capabilities and the `clientInfo` of a legacy handshake.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) info: Option<Json>,
    pub(crate) variant: Variant,
    /// Whether a client answers `roots/list`, and not the options.
    pub(crate) has_client_roots: bool,
}

/// Digests of a declaration's capabilities. A server may offer other things to each variant.
///
/// The default stands for all capabilities with no extensions, as with a modern server, which has no handshake.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variant {
    pub(crate) capabilities: String,
    pub(crate) extensions: String,
}

impl Variant {
    /// A modern server's lists are kept apart only by the extensions that they were read with.
    pub(crate) fn modern(extensions: Option<Json>) -> Variant {
        Variant {
            capabilities: String::new(),
            extensions: extensions.as_ref().map(digest).unwrap_or_default(),
        }
    }
}

impl Declaration {
    /// For a connection that belongs to this caller's client.
    pub fn of_client(caller: &Caller, options: &UpstreamOptions) -> Declaration {
        let mut declared = caller.capabilities().for_era(Era::Legacy).to_object().unwrap_or_default();
        // A client with no session is asked for its roots before each call, and we announce their changes.
        if caller.outside_call().is_none()
            && let Some(roots) = declared.object_mut("roots")
        {
            roots.set("listChanged", true);
        }
        Declaration::new(declared, caller.info().map(Json::detached), options)
    }

    /// For a connection that clients share.
    pub fn shared(options: &UpstreamOptions) -> Declaration {
        Declaration::new(shared_capabilities(options), None, options)
    }

    /// For a connection that is shared by clients with these extensions, which may all have the same roots.
    ///
    /// Capabilities in the options that have no roots stay without them.
    pub fn shared_with(options: &UpstreamOptions, has_roots: bool, extensions: Option<Json>) -> Declaration {
        let mut declared = shared_capabilities(options);
        if has_roots && (options.capabilities.is_none() || declared.contains("roots")) {
            declared.set("roots", Object::new().with("listChanged", true));
        }
        if let Some(extensions) = extensions {
            declared.set("extensions", extensions);
        }
        Declaration::new(declared, None, options)
    }

    fn new(mut declared: Object, info: Option<Json>, options: &UpstreamOptions) -> Declaration {
        let has_roots = declared.present("roots").is_some();
        if options.roots.is_some() && !has_roots {
            declared.set("roots", Object::new());
        }
        let capabilities = ClientCapabilities::new(declared.to_json().detached(), detect::HANDSHAKE);
        Declaration {
            variant: Variant {
                capabilities: digest(capabilities.json()),
                ..Variant::modern(capabilities.extensions())
            },
            capabilities,
            info,
            has_client_roots: has_roots && options.roots.is_none(),
        }
    }

    /// Two declarations with the same capabilities have the same variant, whatever the order of their keys.
    pub fn variant(&self) -> &Variant {
        &self.variant
    }

    /// Whether a client answers the server's `roots/list`.
    pub fn has_client_roots(&self) -> bool {
        self.has_client_roots
    }

    pub(crate) fn announces_roots(&self) -> bool {
        let declared = self.capabilities.json().to_object().unwrap_or_default();
        declared.object("roots").is_some_and(|roots| roots.is_true("listChanged"))
    }
}

fn shared_capabilities(options: &UpstreamOptions) -> Object {
    let usual = || Object::new().with("elicitation", Object::new()).with("sampling", Object::new());
    options.capabilities.as_ref().and_then(Json::to_object).unwrap_or_else(usual)
}

/// A digest of a value, which does not depend on the order of its keys or on its white space.
fn digest(json: &Json) -> String {
    let sorted = json.decode::<serde_json::Value>().map(|mut value| {
        value.sort_all_objects();
        value.to_string()
    });
    hashed_name(&sorted.unwrap_or_else(|_| json.to_string()), 16)
}
