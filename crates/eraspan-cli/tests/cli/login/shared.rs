//! Logins in a store that replicas share.

use super::*;
use crate::store_server::{KEY, Redis};
use crate::support::{Listening, eventually, modern, text_of};

const NEW_KEY: &str = "the key that takes the other's place";

fn command(user: &User, [key, fallback]: [&str; 2], arguments: &[&str]) -> Command {
    let mut command = user.command(arguments);
    command.env("ERASPAN_KEY", key).env("ERASPAN_KEY_FALLBACK", fallback);
    command
}

fn run(user: &User, keys: [&str; 2], arguments: &[&str]) -> Ran {
    Ran::of(&mut command(user, keys, arguments), "")
}

fn serve(user: &User, keys: [&str; 2]) -> Listening {
    Listening::start(&mut command(user, keys, &["serve", "--listen", "127.0.0.1:0"]))
}

fn logged_in(redis: &Redis) -> User {
    let user = User::new();
    let servers = json!({"docs": {"url": user.hosted.url()}});
    user.sandbox.write("home/mcp.json", json!({"mcpServers": servers, "eraspan": {"store": redis.url()}}));
    assert_ends(&user.agreeing(|| run(&user, [KEY, ""], &["login", "docs"])), 0, "Logged in");
    user
}

fn records(redis: &Redis) -> Vec<String> {
    let keys = redis.ask("KEYS eraspan:v1:credentials.1/*");
    keys.iter().flat_map(|key| redis.ask(&format!("GET {key}"))).collect()
}

#[test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
fn replicas_share_a_sealed_login_and_refresh_it_once() {
    let redis = Redis::start(&[]);
    let user = logged_in(&redis);
    let sealed = records(&redis);
    assert!(!sealed.is_empty() && sealed.iter().all(|record| record.starts_with("credential1.")));
    assert!(!user.path("home/state/credentials").exists() && redis.ask("KEYS *lock*").is_empty());
    let replicas = [(); 3].map(|()| serve(&user, [KEY, ""]));
    let call = |replica: &Listening| {
        let reply = replica.post("/mcp", &modern(1, "tools/call", json!({"name": "docs__read"})), &[]);
        assert_eq!(text_of(&reply.body), "done");
    };
    replicas.iter().for_each(call);
    user.hosted.state().access.clear();
    user.hosted.state().refresh_delay = Duration::from_millis(500);
    std::thread::scope(|scope| replicas.iter().for_each(|replica| drop(scope.spawn(|| call(replica)))));
    assert_eq!(user.hosted.grants(), ["authorization_code", "refresh_token"]);
    assert_ends(&run(&user, [KEY, ""], &["logout", "docs"]), 0, "Logged out");
    assert_ends(&run(&user, [KEY, ""], &["call", "docs__read"]), 3, "eraspan login docs");
}

#[test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
fn a_login_outlives_a_rotation_of_the_key_whether_or_not_it_is_used() {
    let redis = Redis::start(&[]);
    let (user, call) = (logged_in(&redis), ["call", "docs__read"]);
    let before = records(&redis);
    assert!(run(&user, [NEW_KEY, ""], &call).stderr.contains("ERASPAN_KEY_FALLBACK"));
    assert_eq!(records(&redis), before);
    assert_ends(&run(&user, [NEW_KEY, KEY], &call), 0, "done");
    assert_ends(&run(&user, [NEW_KEY, ""], &call), 0, "done");

    let config = std::fs::read_to_string(user.path("home/mcp.json")).unwrap();
    let settings = json!({"store": redis.url(), "builtins": ["events"]});
    user.sandbox.write("home/mcp.json", json!({"mcpServers": {}, "eraspan": settings}));
    let (before, _replica) = (records(&redis), serve(&user, [KEY, NEW_KEY]));
    eventually("the resealing", || records(&redis).iter().all(|record| !before.contains(record)));
    user.sandbox.write("home/mcp.json", config);
    assert_ends(&run(&user, [KEY, ""], &call), 0, "done");
}
