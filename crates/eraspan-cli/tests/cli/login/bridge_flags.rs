//! The flags of mcp-remote and mcp-proxy that decide which credentials a server gets.

use super::hosted::page;
use super::*;

#[test]
fn a_parameter_that_may_choose_the_account_has_a_login_of_its_own() {
    let user = User::new();
    let flags = ["--authorize-param", "login_hint=a=b c", "--authorize-param", "prompt=consent"];
    assert_ends(&user.log_in_with(&flags), 0, "Logged in");
    let asked = user.hosted.hits("/authorize").remove(0).parameters;
    assert_eq!([&asked["login_hint"], &asked["prompt"]], ["a=b c", "consent"]);
    assert_ends(&user.call_with(&flags[..2]), 0, "done");
    assert_ends(
        &user.call_with(&["--authorize-param", "login_hint=d"]),
        3,
        if cfg!(windows) {
            "--authorize-param \"login_hint=d\"`"
        } else {
            "--authorize-param 'login_hint=d'`"
        },
    );
    assert_ends(&user.call_with(&["--authorize-param", "state=s"]), 2, "sets the parameter state itself");
    assert_ends(&user.call_with(&["--authorize-param", "state"]), 2, "KEY=VALUE");
}

#[test]
fn an_authorization_server_need_not_be_one_that_the_server_names() {
    let (user, other) = (User::new(), Hosted::start());
    user.hosted.state().other_issuer = Some(other.issuer.clone());
    assert_ends(&user.log_in_with(&["--issuer", &user.hosted.issuer]), 3, "as --authorization-server");
    let flags = ["--authorization-server", &user.hosted.issuer];
    assert_ends(&user.log_in_with(&flags), 0, "Logged in");
    assert_ends(&user.call_with(&flags), 0, "done");
    user.configure(json!({"authorizationServer": user.hosted.issuer}));
    user.log_in();
    assert!(other.state().hits.is_empty());
}

#[test]
fn a_machine_discovers_its_token_endpoint_or_is_given_it() {
    let user = User::new();
    let info = r#"{"client_id": "c", "client_secret": "s"}"#;
    let endpoint = format!("{}/token", user.hosted.issuer);
    let flags = ["--client-credentials", "--static-oauth-client-info", info, "--token-endpoint", &endpoint];
    assert_ends(&user.call_with(&flags[..3]), 0, "done");
    assert_ends(&user.call_with(&flags), 0, "done");
    assert_eq!(user.hosted.grants(), ["client_credentials"; 2]);
    let has_resource = |hit: &hosted::Hit| hit.parameters.contains_key("resource");
    assert_eq!(user.hosted.hits("/token").iter().map(has_resource).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_metadata_document_is_the_client() {
    let (user, document) = (User::new(), "https://client.example/id.json");
    user.hosted.state().metadata = json!({"client_id_metadata_document_supported": true});
    assert_ends(&user.log_in_with(&["--client-metadata-url", document]), 0, "Logged in");
    assert_eq!(user.hosted.hits("/authorize")[0].parameters["client_id"], document);
}

#[test]
fn the_id_token_takes_the_access_tokens_place_with_its_own_lifetime() {
    let user = User::new();
    assert_ends(&user.log_in_with(&["--use-id-token"]), 3, "gave no ID token");
    // The claims are {"iat":0,"exp":100}.
    let id_token = "e30.eyJpYXQiOjAsImV4cCI6MTAwfQ.c2ln";
    user.hosted.state().access.insert(id_token.into(), "read".into());
    let issued = json!({"access_token": "opaque", "id_token": id_token, "expires_in": 86_400});
    user.hosted.state().pages.insert("/token", page(200, "", issued));
    assert_ends(&user.log_in_with(&["--use-id-token"]), 0, "Logged in");
    assert_eq!(user.hosted.hits("/authorize")[1].parameters["scope"], "read openid");
    assert_ends(&user.call_with(&["--use-id-token"]), 0, "done");
    let record: Value = serde_json::from_slice(&std::fs::read(user.record()).unwrap()).unwrap();
    assert!(record["tokens"]["renew_at"].as_u64().unwrap() <= jsonwebtoken::get_current_timestamp() + 100);
}

#[test]
fn without_oauth_no_stored_token_is_sent_and_nothing_is_discovered() {
    let user = User::logged_in();
    user.hosted.state().hits.clear();
    assert_ends(&user.call_with(&["--no-oauth"]), 3, "401");
    assert!(user.hosted.state().hits.iter().all(|hit| hit.path == "/mcp" && hit.authorization.is_none()));
    assert_ends(&user.call_with(&["--no-oauth", "--scope", "a"]), 2, "--scope has no effect");
}

#[test]
fn a_header_file_is_read_and_never_quoted() {
    let user = User::new();
    user.hosted.state().access.insert("a-token-1".into(), "read".into());
    let lines = "\u{feff}# A comment\r\n\r\nauthorization: old\r\nAuthorization: Bearer a-token-1\r\n";
    user.sandbox.write("headers", lines);
    assert_ends(&user.call_with(&["--header-file", "headers"]), 0, "done");
    assert_ends(&user.call_with(&["--header-file", "headers", "--header", "Authorization: other"]), 3, "401");
    user.sandbox.write("headers", "A: b\nBearer a-token-1\n");
    assert_ends(&user.call_with(&["--header-file", "headers"]), 2, "line 2 of headers");
    assert_ends(&user.call_with(&["--header-file", "missing"]), 2, "missing");
}

#[test]
fn mcp_proxys_token_is_sent_only_with_a_flag_of_its_own() {
    for (flags, sent) in [
        (&["--transport", "streamablehttp"][..], Some("Bearer a-token-${1}")),
        (&["-H", "X-Team", "a"], Some("Bearer a-token-${1}")),
        (&["-H", "Authorization", "Bearer own"], Some("Bearer own")),
        (&["-H", "X-Team", "a", "--scope", "read"], None),
        (&["--transport", "http-only"], None),
        (&["--keep-alive", "--ping-interval", "30"], None),
        (&[], None),
    ] {
        let user = User::new();
        user.hosted.state().pages.insert("/mcp", page(400, "", ""));
        let mut bridge = user.command(&[&user.hosted.url()]);
        let ran = crate::offered::list(bridge.args(flags).env("API_ACCESS_TOKEN", "a-token-${1}"));
        assert_eq!(user.hosted.hits("/mcp")[0].authorization.as_deref(), sent, "{flags:?}");
        assert!(!ran.stderr.contains("-token-"), "{ran:?}");
    }
}
