//! The gateway as an OAuth resource server.

use jsonwebtoken::{EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use crate::issuer::{Issuer, Key};
use crate::serve::serve;
use crate::support::{
    Listening, Reply, Sandbox, demo_entry, eventually, initialize, legacy, modern, text_of,
};

const RESOURCE: &str = "https://mcp.example/mcp";

struct Rig {
    gateway: Listening,
    issuer: Issuer,
    key: Key,
    _sandbox: Sandbox,
}

impl Rig {
    fn new(settings: Value) -> Rig {
        Rig::with(Issuer::start(), settings)
    }

    fn with(issuer: Issuer, mut settings: Value) -> Rig {
        let (sandbox, key) = (Sandbox::new(), Key::new("first"));
        issuer.publish(&key);
        settings["auth"]["oauth"] = json!({"issuer": issuer.url, "resource": RESOURCE, "scopes": ["mcp"]});
        let servers = json!({"a": demo_entry("legacy"), "b": demo_entry("modern")});
        let gateway = serve(&sandbox, json!({"mcpServers": servers, "eraspan": settings}));
        Rig { gateway, issuer, key, _sandbox: sandbox }
    }

    /// Valid claims, with these laid over them. A null takes one out.
    fn claims(&self, changes: Value) -> Value {
        let expires = get_current_timestamp() + 600;
        let mut claims =
            json!({"iss": self.issuer.url, "aud": RESOURCE, "sub": "ann", "scope": "mcp", "exp": expires});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }

    fn call(&self, path: &str, tool: &str, token: &str) -> Reply {
        let call = modern(1, "tools/call", json!({"name": tool}));
        self.gateway.post(path, &call, &[("Authorization", &format!("Bearer {token}"))])
    }

    fn increment(&self, token: &str) -> Reply {
        self.call("/mcp", "a__increment", token)
    }
}

#[test]
fn a_challenge_leads_to_the_metadata_of_the_endpoint_that_was_asked() {
    let rig = Rig::new(json!({"auth": {"scopes": {"files": {"servers": ["a"]}, "ops": {"admin": true}}}}));
    for path in ["/mcp", "/servers/a/mcp", "/servers/absent/mcp"] {
        let refused = rig.gateway.post(path, &initialize(), &[]);
        let location = format!("/.well-known/oauth-protected-resource{path}");
        let challenge =
            format!("Bearer resource_metadata=\"https://mcp.example{location}\", scope=\"mcp files\"");
        assert_eq!((refused.status, refused.header("www-authenticate")), (401, &*challenge));
        let metadata = rig.gateway.send(&format!("GET {location}"), "", "").body;
        assert_eq!(metadata["resource"], format!("https://mcp.example{path}"));
        assert_eq!(metadata["authorization_servers"], json!([rig.issuer.url]));
    }
}

#[test]
fn a_bad_token_gets_401_and_nothing_reaches_a_server() {
    let (rig, now) = (Rig::new(json!({})), get_current_timestamp());
    let valid = rig.token(json!({}));
    // {"alg":"none"}
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", valid.split('.').nth(1).unwrap());
    let header = Header { kid: Some("secret".into()), ..Header::default() };
    let by_secret =
        jsonwebtoken::encode(&header, &rig.claims(json!({})), &EncodingKey::from_secret(b"secret").unwrap());
    for (token, why) in [
        ("nonsense".to_owned(), "no JWT"),
        (unsigned, "no JWT"),
        (by_secret.unwrap(), "no JWT"),
        (Key::new("first").sign(&rig.claims(json!({}))), "not signed"),
        (Key::new("unknown").sign(&rig.claims(json!({}))), "not signed"),
        (rig.token(json!({"exp": now - 1})), "expired"),
        (rig.token(json!({"exp": null})), "lacks exp"),
        (rig.token(json!({"nbf": now + 500})), "not valid yet"),
        (rig.token(json!({"iss": format!("{}/", rig.issuer.url)})), "another issuer"),
        (rig.token(json!({"aud": null})), "another audience"),
        (rig.token(json!({"aud": "https://mcp.example.other.example/mcp"})), "another audience"),
        (rig.token(json!({"aud": "https://mcp.example/servers/a/mcp"})), "another audience"),
        (rig.token(json!({"sub": null})), "principal"),
        (rig.token(json!({"cnf": {"jkt": "x"}})), "bound to a key"),
    ] {
        let refused = rig.increment(&token);
        let challenge = refused.header("www-authenticate");
        assert!(refused.status == 401 && challenge.contains("invalid_token"), "{why}: {}", refused.text);
        assert!(challenge.contains(why), "{why}: {challenge}");
    }
    let unscoped = rig.increment(&rig.token(json!({"scope": "openid"})));
    assert!(unscoped.status == 403 && unscoped.header("www-authenticate").contains("insufficient_scope"));
    assert_eq!(text_of(&rig.increment(&valid).body), "1");
    assert!(!rig.gateway.log().contains(&valid));
}

#[test]
fn a_token_for_one_endpoint_holds_only_there() {
    let rig = Rig::new(json!({}));
    let token = rig
        .token(json!({"aud": ["other", "https://MCP.example/servers/a/mcp"], "scope": null, "scp": ["mcp"]}));
    assert_eq!(
        ["a", "b"].map(|name| rig.call(&format!("/servers/{name}/mcp"), "increment", &token).status),
        [200, 401]
    );
}

#[test]
fn a_new_key_is_taken_up_and_the_withdrawn_one_goes_with_its_tokens() {
    let (rig, next) = (Rig::new(json!({})), Key::new("next"));
    let old = rig.token(json!({}));
    assert!((0..5).all(|number| rig.increment(&rig.token(json!({"jti": number}))).status == 200));
    assert_eq!((rig.increment(&old).status, rig.issuer.published.lock().unwrap().key_readings), (200, 1));
    rig.issuer.publish(&next);
    assert_eq!(rig.increment(&next.sign(&rig.claims(json!({})))).status, 200);
    assert_eq!(rig.increment(&old).status, 401);
}

#[test]
fn an_unreachable_issuer_fails_closed_until_it_is_back() {
    let issuer = Issuer::start();
    issuer.published.lock().unwrap().is_down = true;
    let rig = Rig::with(issuer, json!({"auth": {"tokens": {"ci": "static-of-these-tests"}}}));
    let refused = rig.increment(&rig.token(json!({})));
    assert!(refused.status == 503 && !refused.header("retry-after").is_empty(), "{}", refused.text);
    assert_eq!(rig.increment("static-of-these-tests").status, 200);
    rig.issuer.published.lock().unwrap().is_down = false;
    assert_eq!(text_of(&rig.increment(&rig.token(json!({}))).body), "1");
}

#[test]
fn a_scope_opens_its_servers_for_the_request_that_has_it() {
    let scopes = json!({
        "all": {"servers": ["*"]}, "read": {"servers": {"a": ["echo"]}}, "write": {"servers": ["a", "b"]},
    });
    let rig = Rig::new(json!({"auth": {"scopes": scopes}}));
    let [narrow, wide] =
        ["mcp read", "mcp write"].map(|scope| format!("Bearer {}", rig.token(json!({"scope": scope}))));
    let session = rig.gateway.post("/mcp", &initialize(), &[("Authorization", &wide)]).session.unwrap();
    let post = |token: &str, method, params| {
        rig.gateway.post(
            "/mcp",
            &legacy(7, method, params),
            &[("Authorization", token), ("Mcp-Session-Id", &session)],
        )
    };
    let count =
        |token| post(token, "tools/list", json!({})).body["result"]["tools"].as_array().unwrap().len();
    for _ in ["before the wide token has listed", "after"] {
        for name in ["a__increment", "b__increment"] {
            let refused = post(&narrow, "tools/call", json!({"name": name}));
            assert_eq!((refused.status, &refused.body["id"]), (403, &json!(7)), "{name}");
            assert!(refused.header("www-authenticate").ends_with("scope=\"mcp write\""));
        }
        assert!(
            post(&narrow, "resources/read", json!({"uri": "demo://modern/counter"})).body["error"]
                .is_object()
        );
        assert_eq!((count(&narrow), count(&wide)), (1, 8));
        assert!(
            post(&wide, "resources/read", json!({"uri": "demo://modern/counter"})).body["result"].is_object()
        );
    }
    assert_eq!(rig.call("/servers/b/mcp", "increment", &narrow["Bearer ".len()..]).status, 403);
    assert_eq!(text_of(&post(&wide, "tools/call", json!({"name": "a__increment"})).body), "1");
}

#[test]
fn every_kind_of_stream_ends_with_its_token_and_the_session_stays() {
    let rig = Rig::new(json!({}));
    let lasting = format!("Bearer {}", rig.token(json!({})));
    let mut greeting = initialize();
    greeting["params"]["capabilities"] = json!({"elicitation": {}});
    let session = rig.gateway.post("/mcp", &greeting, &[("Authorization", &lasting)]).session.unwrap();
    let greet = legacy(1, "tools/call", json!({"name": "a__greet"})).to_string();
    let listen = modern(1, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let brief = format!("Bearer {}", rig.token(json!({"exp": get_current_timestamp() + 4})));
    let headers = Listening::headers_for(&listen, &[("Authorization", &brief)]);
    let in_session = |token| format!("Authorization: {token}\r\nMcp-Session-Id: {session}\r\n");
    let streams = [
        rig.gateway.open_stream("POST /mcp", &headers, &listen.to_string()),
        rig.gateway.open_stream("GET /mcp", &in_session(&brief), ""),
        rig.gateway.open_stream(
            "POST /mcp",
            &(in_session(&brief) + "Content-Type: application/json\r\n"),
            &greet,
        ),
        rig.gateway.open_stream("GET /sse", &format!("Authorization: {brief}\r\n"), ""),
    ];
    assert!(streams.into_iter().all(|stream| stream.count() > 0));
    eventually("the expiry", || rig.increment(&brief["Bearer ".len()..]).status == 401);
    assert!(
        rig.gateway.open_stream("GET /mcp", &in_session(&lasting), "").any(|line| line.starts_with("id:"))
    );
}

#[test]
fn a_user_of_the_issuer_is_not_the_static_principal_of_the_same_name() {
    let rig = Rig::new(
        json!({"auth": {"tokens": {"ann": "static-of-these-tests"}, "principals": {"ann": {"admin": true}}}}),
    );
    for token in ["static-of-these-tests".to_owned(), rig.token(json!({}))] {
        assert_eq!(text_of(&rig.increment(&token).body), "1");
        let status =
            rig.gateway.send("GET /status", &format!("Authorization: Bearer {token}\r\n"), "").status;
        assert_eq!(status, if token == "static-of-these-tests" { 200 } else { 403 });
    }
}

#[test]
fn an_idle_user_loses_its_process_and_nobody_inherits_one() {
    let rig = Rig::new(json!({"sessionIdleTimeout": "100ms"}));
    let count = |user: &str| text_of(&rig.increment(&rig.token(json!({"sub": user}))).body).to_owned();
    // So that the first at the combined endpoint is not the one who keeps the server's first process.
    assert_eq!(
        text_of(&rig.call("/servers/a/mcp", "increment", &rig.token(json!({"sub": "first"}))).body),
        "1"
    );
    assert_eq!(count("second"), "1");
    eventually("a new process", || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        count("second") == "1"
    });
    assert_eq!(count("third"), "1");
}

#[test]
fn a_short_scope_meets_the_rule_for_its_uri_only_in_a_token_for_that_application() {
    let files = format!("{RESOURCE}/files");
    let rig = Rig::new(
        json!({"auth": {"scopes": {files: {"servers": ["a"]}, "api://other/ops": {"servers": ["b"]}}}}),
    );
    let token = rig.token(json!({"scp": "files ops"}));
    assert_eq!([1, 2].map(|_| text_of(&rig.increment(&token).body).to_owned()), ["1", "2"]);
    assert_eq!(rig.call("/mcp", "b__increment", &token).status, 403);
    eventually("the warning", || rig.gateway.log().matches("under its short name").count() == 1);
}
