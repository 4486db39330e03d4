//! Issuers that depart from the standards, or want more than they name.

use super::*;

fn warnings(ran: &Ran) -> usize {
    ran.stderr.matches("WARN").count()
}

#[test]
fn an_issuer_with_no_path_may_be_named_with_or_without_its_slash() {
    let user = User::new();
    let with_slash = format!("{}/", user.hosted.issuer);
    user.hosted.state().other_issuer = Some(with_slash.clone());
    let ran = user.log_in_with(&[]);
    assert_ends(&ran, 0, "Logged in");
    assert_eq!(warnings(&ran), 1, "{ran:?}");
    assert_ends(&user.call_with(&["--issuer", &with_slash]), 0, "done");

    // The redirect names the issuer as the server does, and not as its own metadata does.
    user.hosted.state().other_issuer = None;
    user.hosted.state().metadata = json!({"issuer": with_slash});
    assert_ends(&user.log_in_with(&[]), 3, "its code was not used");
}

#[test]
fn metadata_that_names_another_issuer_is_used_only_when_allowed() {
    let (user, flag) = (User::new(), "--skip-issuer-metadata-validation");
    let tenant = format!("{}/tenant", user.hosted.issuer);
    user.hosted.state().other_issuer = Some(tenant.clone());
    let refused = user.run(&["login", "docs"]);
    assert_ends(&refused, 3, flag);
    assert_ends(&refused, 3, "\"skipIssuerMetadataValidation\"");
    assert!(user.opened().is_empty());

    let ran = user.log_in_with(&[flag]);
    assert_ends(&ran, 0, "Logged in");
    assert_eq!(warnings(&ran), 1, "{ran:?}");
    user.configure(json!({"skipIssuerMetadataValidation": true, "issuer": tenant}));
    user.log_in();
    assert_ends(&user.run(&["call", "docs__read"]), 0, "done");
}

#[test]
fn an_issuer_gets_no_configured_client_by_claiming_the_name_of_its_issuer() {
    let (user, other) = (User::new(), Hosted::start());
    user.configure(json!({"skipIssuerMetadataValidation": true, "clientId": "c", "clientSecret": "s"}));
    user.log_in();
    other.state().metadata = json!({"issuer": user.hosted.issuer});
    user.hosted.state().other_issuer = Some(other.issuer.clone());
    assert_ends(&user.run(&["login", "docs"]), 3, "the configured client belongs to");
    assert!(other.hits("/token").is_empty());
}

#[test]
fn pkce_is_assumed_only_when_allowed_and_no_method_is_listed() {
    let user = User::new();
    user.hosted.state().metadata = json!({"code_challenge_methods_supported": null});
    assert_ends(&user.run(&["login", "docs"]), 3, "--assume-pkce, or set \"assumePkce\"");
    let ran = user.log_in_with(&["--assume-pkce"]);
    assert_ends(&ran, 0, "Logged in");
    assert_eq!(warnings(&ran), 1, "{ran:?}");
    assert_eq!(user.hosted.hits("/authorize")[0].parameters["code_challenge_method"], "S256");

    user.configure(json!({"assumePkce": true}));
    user.log_in();
    user.hosted.state().metadata = json!({"code_challenge_methods_supported": ["plain"]});
    assert_ends(&user.run(&["login", "docs"]), 3, "without S256");
}

#[test]
fn the_only_prompt_is_the_one_that_the_user_chose() {
    let user = User::new();
    user.hosted.state().metadata = json!({"scopes_supported": ["read", "offline_access"]});
    let url = format!("{}/authorize?prompt=select_account", user.hosted.issuer);
    for (oauth, prompts) in [
        (json!({}), &[][..]),
        (json!({"authorizationUrl": url}), &["prompt=select_account"]),
        (json!({"authorizationUrl": url, "authorizeParams": {"prompt": "login"}}), &["prompt=login"]),
    ] {
        user.configure(oauth);
        user.log_in();
        let opened = user.opened().pop().unwrap();
        assert!(opened.contains("offline_access"), "{opened}");
        assert_eq!(
            opened.split(['?', '&']).filter(|pair| pair.starts_with("prompt=")).collect::<Vec<_>>(),
            prompts
        );
    }
}

#[test]
fn geminis_audiences_go_with_each_request_and_have_a_login_of_their_own() {
    let (user, file) = (User::new(), ".gemini/settings.json");
    let entry = json!({"httpUrl": user.hosted.url(), "oauth": {"audiences": ["urn:a", "urn:b"]}});
    user.sandbox.write(file, json!({"mcpServers": {"a": entry}}));
    assert_ends(&user.agreeing(|| user.run(&["login", "a", "--config", file])), 0, "Logged in");
    user.hosted.state().access.clear();
    assert_ends(&user.run(&["call", "a__read", "--config", file]), 0, "done");
    let hits = [user.hosted.hits("/authorize"), user.hosted.hits("/token")].concat();
    assert_eq!(hits.iter().map(|hit| &hit.parameters["audience"]).collect::<Vec<_>>(), ["urn:a urn:b"; 3]);
    assert_ends(&user.call_with(&[]), 3, "needs a login");
}
