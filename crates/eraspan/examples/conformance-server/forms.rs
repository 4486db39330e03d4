//! Forms with every kind of field, each made from a type.

use eraspan::Caller;
use eraspan::server::{HandlerResult, Server, Tool};
use eraspan::types::Elicited;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub fn add(server: Server) -> Server {
    server
        .with(Tool::new("test_elicitation", "Asks for an account.", async |ask: Ask, caller: Caller| {
            fill_in::<Account>(&caller, &ask.message).await
        }))
        .with(Tool::new(
            "test_elicitation_sep1034_defaults",
            "Asks with defaults.",
            async |caller: Caller| fill_in::<Profile>(&caller, "Check your profile.").await,
        ))
        .with(Tool::new("test_elicitation_sep1330_enums", "Asks for choices.", async |caller: Caller| {
            fill_in::<Choices>(&caller, "Make your choices.").await
        }))
}

async fn fill_in<T: DeserializeOwned + JsonSchema + Serialize>(
    caller: &Caller,
    message: &str,
) -> HandlerResult<String> {
    Ok(match caller.elicit::<T>(message).await? {
        Elicited::Accepted(content) => format!("action=accept, content={}", serde_json::to_string(&content)?),
        Elicited::Declined => "action=decline".into(),
        Elicited::Cancelled => "action=cancel".into(),
    })
}

#[derive(Deserialize, JsonSchema)]
struct Ask {
    /// What to tell the user.
    message: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Account {
    username: String,
    email: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Profile {
    name: String,
    age: u32,
    score: f64,
    status: Status,
    verified: bool,
}

impl Default for Profile {
    fn default() -> Profile {
        Profile { name: "John Doe".into(), age: 30, score: 95.5, status: Status::Active, verified: true }
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Inactive,
    Pending,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Choices {
    untitled_single: Untitled,
    titled_single: Titled,
    #[schemars(extend("enumNames" = ["Option One", "Option Two", "Option Three"]))]
    legacy_enum: Named,
    untitled_multi: Vec<Untitled>,
    titled_multi: Vec<Titled>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Untitled {
    Option1,
    Option2,
    Option3,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Titled {
    /// First Option
    Value1,
    /// Second Option
    Value2,
    /// Third Option
    Value3,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Named {
    Opt1,
    Opt2,
    Opt3,
}
