//! The clients: a driver for each SDK and era.

use std::process::Command;

use super::peers::{Peers, source};

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub fn name(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
        }
    }

    /// The revision that every pinned SDK offers in this era.
    pub fn revision(self) -> &'static str {
        match self {
            Self::Legacy => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Sdk {
    Python,
    TypeScript,
    Rmcp,
}

#[derive(Clone, Copy)]
pub struct Client {
    pub sdk: Sdk,
    pub era: Era,
}

impl Client {
    pub fn all() -> impl Iterator<Item = Self> {
        let in_both_eras = |sdk| [Era::Legacy, Era::Modern].map(|era| Self { sdk, era });
        [Sdk::Python, Sdk::TypeScript, Sdk::Rmcp].into_iter().flat_map(in_both_eras)
    }

    pub fn name(self) -> String {
        let sdk = match self.sdk {
            Sdk::Python => "python",
            Sdk::TypeScript => "typescript",
            Sdk::Rmcp => "rmcp",
        };
        format!("{sdk}-{}", self.era.name())
    }

    /// The driver's command, which takes the plan's file as one more argument.
    pub fn driver(self, peers: &Peers) -> Command {
        let era = self.era.name();
        let python_script = source(format!("python/{era}_client.py"));
        let (program, argument) = match (self.sdk, self.era) {
            (Sdk::Python, Era::Legacy) => (&peers.legacy_python, python_script),
            (Sdk::Python, Era::Modern) => (&peers.modern_python, python_script),
            (Sdk::TypeScript, _) => (&peers.node.program, peers.typescript.join(format!("{era}-client.ts"))),
            (Sdk::Rmcp, _) => (&peers.rmcp_client, era.into()),
        };
        let mut command = Command::new(program);
        command.arg(argument);
        command
    }
}
