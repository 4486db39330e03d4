//! `eraspan doctor`: checks the user's own config and each connected host.

use std::process::ExitCode;

use eraspan::{Client, ErrorKind};
use eraspan_gateway::ServerStatus;
use eraspan_gateway::config::connect::{self, Diagnosis};
use eraspan_gateway::config::{Config, quoted};
use eraspan_terminal::output::{STRONG, styled};
use eraspan_terminal::progress::Spinner;

use super::status::without_name;
use super::visit;
use crate::failure::Failure;
use crate::layout::{self, counted};
use crate::print;

pub async fn run() -> Result<ExitCode, Failure> {
    let (diagnoses, mut fault_count) = (connect::diagnose(), 0);
    if diagnoses.is_empty() {
        return print("There is nothing to check. `eraspan connect` puts eraspan into your hosts.\n");
    }
    for Diagnosis { title, file, mut faults, unstarted: mut sound, servers, start_hint } in diagnoses {
        let mut statuses = Vec::new();
        if let Some(config) = servers {
            let code = survey(config, &mut statuses).await?;
            if code != ExitCode::SUCCESS {
                return Ok(code);
            }
        }
        for status in statuses {
            match fault(&status, start_hint) {
                Some(why) => faults.push((status.name, why)),
                None if faults.iter().any(|(name, _)| *name == status.name) => {}
                None => sound.push((
                    status.name,
                    format!("starts, and has {}", counted(status.tools.unwrap_or(0), "tool")),
                )),
            }
        }
        fault_count += faults.len();
        let faults = faults.into_iter().map(|(name, why)| (name, format!("FAULT: {why}")));
        let rows: Vec<_> = faults.chain(sound).collect();
        print(format!(
            "{} ({})\n{}\n",
            styled(STRONG, &title),
            layout::path(&file),
            layout::two_columns(&rows)
        ))?;
    }
    print(if fault_count == 0 {
        "No fault was found.\n".into()
    } else {
        format!("Found {}.\n", counted(fault_count, "fault"))
    })?;
    Ok(if fault_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Starts the servers and stops them again. The code is that of a signal, if one came.
async fn survey(mut config: Config, statuses: &mut Vec<ServerStatus>) -> Result<ExitCode, Failure> {
    config.start_eagerly();
    visit(config, Vec::new(), async |visit| {
        let _spinner = Spinner::start("Starting the servers");
        *statuses = visit.gateway.survey(&visit.answerer.install(Client::builder())).await;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

fn fault(status: &ServerStatus, hint: Option<&str>) -> Option<String> {
    let error = status.error.as_ref()?;
    let text = error.to_string();
    let why = without_name(&text, &status.name);
    Some(match error.kind() {
        ErrorKind::Config | ErrorKind::Unauthorized => why.to_owned(),
        _ => format!(
            "{why}. Correct its entry or the server; `eraspan logs {}` may tell more{}",
            quoted(&status.name),
            hint.map(|hint| format!(". {hint}")).unwrap_or_default()
        ),
    })
}
