use super::hosted::page;
use super::*;

const ISSUER_METADATA: &str = "/.well-known/oauth-authorization-server";

#[test]
fn credentials_follow_no_redirect_to_another_origin() {
    for (path, code) in [("/mcp", 4), ("/token", 3)] {
        let (user, other) = (User::logged_in(), Hosted::start());
        user.hosted.state().access.clear();
        user.hosted.state().pages.insert(path, page(307, &format!("Location: {}{path}", other.origin), ""));
        assert_ends(&user.run(&["list"]), code, "redirects to");
        assert!(other.state().hits.is_empty());
    }
}

#[test]
fn metadata_that_is_anothers_or_lacks_pkce_opens_no_browser() {
    let user = User::new();
    let Hosted { origin, issuer, .. } = &user.hosted;
    let metadata = |issuer: &str, authorize: &str, pkce: &str| {
        json!({
            "issuer": issuer, "token_endpoint": format!("{origin}/token"), "authorization_endpoint": authorize,
            "code_challenge_methods_supported": [pkce],
        })
    };
    for (path, document, words) in [
        ("/resource", json!({"resource": issuer, "authorization_servers": [issuer]}), "another resource"),
        (ISSUER_METADATA, metadata(&format!("{issuer}/other"), issuer, "S256"), "that of another"),
        (ISSUER_METADATA, metadata(issuer, issuer, "plain"), "PKCE"),
        (ISSUER_METADATA, metadata(issuer, "file:///program", "S256"), "not https"),
        (ISSUER_METADATA, metadata(issuer, issuer, "S256"), "\"clientId\""),
        (ISSUER_METADATA, json!("a page"), "no usable metadata"),
    ] {
        user.hosted.state().pages = [(path, page(200, "", document))].into();
        assert_ends(&user.run(&["login", "docs"]), 3, words);
    }
    assert!(user.opened().is_empty());
}

#[test]
fn only_the_redirect_of_this_login_and_this_issuer_is_used() {
    let user = User::new();
    std::thread::scope(|scope| {
        let login = scope.spawn(|| user.run(&["login", "docs"]));
        let back = consent(&wait_for("the browser", || user.opened().pop()));
        assert!(get(&back.replace("state=", "state=x")).starts_with("HTTP/1.1 400"));
        get(&format!("{back}%2F"));
        assert_ends(&login.join().unwrap(), 3, "its code was not used");
    });
    assert!(user.hosted.grants().is_empty());
}

#[test]
fn an_issuer_whose_path_is_named_with_a_slash_too_many_has_a_remedy_that_works() {
    let user = User::new();
    let tenant = format!("{}/tenant", user.hosted.issuer);
    user.hosted.state().other_issuer = Some(format!("{tenant}/"));
    user.hosted.state().metadata = json!({"issuer": tenant});
    assert_ends(&user.log_in_with(&[]), 3, "give the second as --issuer");
    assert_ends(&user.log_in_with(&["--issuer", &tenant]), 0, "Logged in");
}

#[test]
fn a_configured_secret_goes_to_no_other_issuer() {
    let (user, other) = (User::new(), Hosted::start());
    let mut oauth = json!({"grant": "client_credentials", "clientId": "c", "clientSecret": "a secret"});
    user.configure(oauth.clone());
    assert_ends(&user.run(&["list"]), 0, "docs__read");
    user.hosted.state().other_issuer = Some(other.issuer.clone());
    assert_ends(&user.run(&["list"]), 3, "the configured client belongs to");
    oauth["issuer"] = user.hosted.issuer.clone().into();
    user.configure(oauth);
    assert_ends(&user.run(&["list"]), 3, "if it has moved");
    assert!(other.grants().is_empty());
}

#[test]
fn a_server_with_no_oauth_is_not_said_to_need_a_login() {
    let user = User::new();
    user.hosted.state().pages = [("/mcp", page(401, "", "")), (ISSUER_METADATA, page(500, "", ""))].into();
    let ran = user.run(&["status"]);
    assert_ends(&ran, 3, "check its --header or \"headers\"");
    assert!(ran.stdout.contains("failed") && !user.path("home/state").exists(), "{ran:?}");
}

#[test]
fn a_server_of_2025_03_26_is_its_own_issuer() {
    let user = User::new();
    let pages = [("/mcp", page(401, "", "")), (ISSUER_METADATA, page(404, "", ""))];
    user.hosted.state().pages = pages.into();
    std::thread::scope(|scope| {
        let login = scope.spawn(|| user.run(&["login", "docs"]));
        let url = wait_for("the browser", || user.opened().pop());
        assert!(url.starts_with(&format!("{}/authorize?", user.hosted.origin)), "{url}");
        get(consent(&url).split("&iss=").next().unwrap());
        assert_ends(&login.join().unwrap(), 0, "Logged in");
    });
}
