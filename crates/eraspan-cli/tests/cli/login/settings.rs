use jsonwebtoken::{Algorithm, DecodingKey, Validation};

use super::*;

#[test]
fn a_machine_gets_tokens_and_more_scopes_with_its_secret() {
    let user = User::new();
    let (url, token_url) = (user.hosted.url(), format!("{}/token", user.hosted.issuer));
    let flags = ["--url", &url, "--client-id", "c", "--client-secret", "${S}", "--token-url", &token_url];
    let ran = Ran::of(user.command(&["call", "write"]).args(flags).env("S", "s"), "");
    assert_ends(&ran, 0, "done");
    for (hit, scope) in std::iter::zip(user.hosted.hits("/token"), ["read", "read write"]) {
        assert_eq!((hit.authorization.as_deref(), &*hit.parameters["scope"]), (Some("Basic Yzpz"), scope));
    }
    assert!(user.hosted.hits("/mcp")[0].json.to_string().contains("oauth-client-credentials"));
}

#[test]
fn a_machine_signs_with_its_key() {
    for (kind, algorithm) in [
        (&rcgen::PKCS_ECDSA_P256_SHA256, Algorithm::ES256),
        (&rcgen::PKCS_ECDSA_P384_SHA384, Algorithm::ES384),
        (&rcgen::PKCS_RSA_SHA256, Algorithm::RS256),
    ] {
        let (user, key) = (User::new(), rcgen::KeyPair::generate_for(kind).unwrap());
        user.sandbox.write("home/key.pem", key.serialize_pem());
        user.configure(json!({"grant": "client_credentials", "clientId": "c", "privateKeyFile": "key.pem", "keyId": "k"}));
        assert_ends(&user.run(&["call", "docs__read"]), 0, "done");
        let pem = key.public_key_pem();
        let public =
            DecodingKey::from_ec_pem(pem.as_bytes()).or_else(|_| DecodingKey::from_rsa_pem(pem.as_bytes()));
        let mut rules = Validation::new(algorithm);
        rules.set_audience(&[&user.hosted.issuer]);
        let assertion = user.hosted.hits("/token")[0].parameters["client_assertion"].clone();
        let signed = jsonwebtoken::decode::<Value>(&assertion, &public.unwrap(), &rules).unwrap();
        assert_eq!((signed.header.kid.as_deref(), &signed.claims["sub"]), (Some("k"), &json!("c")));
    }
}

#[test]
fn each_hosts_words_for_a_client_are_read() {
    for (name, text) in [
        (
            ".mcp.json",
            r#"{"mcpServers": {"a": {"url": "URL", "oauth": {"clientId": "c", "scopes": "x y"}}}}"#,
        ),
        (
            ".cursor/mcp.json",
            r#"{"mcpServers": {"a": {"url": "URL", "auth": {"CLIENT_ID": "${env:ID}", "scopes": ["x", "y"]}}}}"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"mcpServers": {"a": {"httpUrl": "URL", "authProviderType": "dynamic_discovery", "oauth": {"enabled": true, "clientId": "$ID", "scopes": ["x", "y"]}}}}"#,
        ),
        (
            "opencode.json",
            r#"{"mcp": {"a": {"type": "remote", "url": "URL", "oauth": {"clientId": "{env:ID}", "scope": "x y"}}}}"#,
        ),
        ("config.toml", "[mcp_servers.a]\nurl = 'URL'\nscopes = ['x', 'y']\noauth = {client_id = 'c'}"),
    ] {
        let user = User::new();
        user.sandbox.write(name, text.replace("URL", &user.hosted.url()));
        let ran =
            user.agreeing(|| Ran::of(user.command(&["login", "a", "--config", name]).env("ID", "c"), ""));
        assert_ends(&ran, 0, "Logged in");
        let asked = user.hosted.hits("/authorize").remove(0).parameters;
        assert_eq!([&asked["client_id"], &asked["scope"]], ["c", "x y"], "{name}");
    }
}

#[test]
fn a_wrong_setting_fails_its_entry_by_name() {
    let user = User::new();
    for (oauth, words) in [
        (json!({"clientld": "c"}), "did you mean \"clientId\""),
        (json!({"clientSecret": "s"}), "needs its \"clientId\""),
        (json!({"grant": "client_credentials", "clientId": "c"}), "\"clientSecret\""),
        (json!({"clientId": "c", "clientSecret": "{env:S}"}), "placeholder"),
        (json!({"clientId": "c", "privateKeyFile": "mcp.json"}), "PKCS #8"),
        (json!({"clientMetadataUrl": "http://127.0.0.1/c.json"}), "https URL"),
        (json!({"callbackPort": 70000}), "must be an http"),
        (json!("yes"), "must be an object"),
    ] {
        user.configure(oauth);
        assert_ends(&user.run(&["list"]), 2, words);
    }
    assert!(user.hosted.state().hits.is_empty());
}

#[test]
fn mcp_remotes_flags_shape_the_login_and_stand_in_the_command_without_the_secret() {
    let user = User::new();
    let (url, info) = (user.hosted.url(), r#"{"client_id": "c", "client_secret": "s-token-1"}"#);
    let flags = [
        "--static-oauth-client-info",
        info,
        "--resource",
        "urn:a",
        "--static-oauth-client-metadata",
        r#"{"scope": "read x"}"#,
    ];
    let ran = Ran::of(user.command(&["list", "--url", &format!("{url}?key=a-token-1")]).args(flags), "");
    assert_ends(
        &ran,
        3,
        &format!("`eraspan login {url} --resource urn:a --static-oauth-client-info … --static"),
    );

    let mut bridge = user.command(&[&url, "0", "--host", "127.0.0.1", "--auth-timeout", "60"]);
    let ran = user.agreeing(|| crate::offered::list(bridge.args(flags)));
    assert!(ran.response(1)["result"]["tools"].is_array(), "{ran:?}");
    let asked = user.hosted.hits("/authorize").remove(0).parameters;
    assert_eq!([&asked["client_id"], &asked["scope"], &asked["resource"]], ["c", "read x", "urn:a"]);
    assert!(
        asked["redirect_uri"].starts_with("http://127.0.0.1:")
            && asked["redirect_uri"].ends_with("/oauth/callback")
    );
    assert!(!std::fs::read_to_string(user.record()).unwrap().contains("s-token-1"));
}
