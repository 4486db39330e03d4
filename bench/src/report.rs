//! Judges the figures against their targets, and sets both out as Markdown.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::iter::zip;

use crate::cases::MIB;
use crate::meter::Figures;
use crate::proxy::peers::Peer;

const NOT_MEASURED: &str = "–";

pub struct Report {
    /// What the microseconds are of.
    pub measure: &'static str,
    pub ours: &'static str,
    pub rival: &'static str,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub case: String,
    pub max_ratio: f64,
    pub max_anonymous_mib: Option<f64>,
    pub ours: Option<Figures>,
    pub rival: Option<Figures>,
    /// In the order of [`Peer::ALL`], if they were tried. An error says why one has no figures.
    pub peers: Vec<Result<Figures, String>>,
}

/// A figure of the gateway alone.
pub struct Figure {
    pub case: String,
    pub what: String,
    pub verdict: Verdict,
}

pub struct Verdict {
    pub measured: f64,
    pub target: f64,
}

impl Verdict {
    pub fn is_met(&self) -> bool {
        self.measured <= self.target
    }

    fn word(&self) -> &'static str {
        if self.is_met() { "met" } else { "**missed**" }
    }
}

impl Row {
    /// Each round is compared with its neighbour, since a shared machine's speed drifts from second to second.
    fn over_rival(&self, figures: &Figures) -> Option<f64> {
        let rounds = zip(&figures.micros_per_call, &self.rival.as_ref()?.micros_per_call);
        median(rounds.map(|(theirs, rival)| theirs / rival).collect())
    }

    pub fn ratio(&self) -> Option<Verdict> {
        Some(Verdict { measured: self.over_rival(self.ours.as_ref()?)?, target: self.max_ratio })
    }

    pub fn peer_ratio(&self, peer: Peer) -> Option<f64> {
        self.over_rival(self.peers.get(peer as usize)?.as_ref().ok()?)
    }

    pub fn memory(&self) -> Option<Figure> {
        let measured = self.ours.as_ref()?.peak_anonymous_bytes as f64 / MIB as f64;
        let verdict = Verdict { measured, target: self.max_anonymous_mib? };
        Some(Figure { case: self.case.clone(), what: "MiB of anonymous memory at the peak".into(), verdict })
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

/// A ratio, with no more digits than the noise allows.
pub fn times(ratio: f64) -> String {
    format!("{ratio:.*}×", usize::from(ratio < 10.0) + usize::from(ratio < 3.0))
}

impl Report {
    pub fn misses(&self) -> usize {
        self.rows.iter().filter_map(Row::ratio).filter(|verdict| !verdict.is_met()).count()
    }

    fn write_absences(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut absences: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for row in &self.rows {
            for (peer, why) in
                zip(Peer::ALL, &row.peers).filter_map(|(peer, ran)| Some((peer, ran.as_ref().err()?)))
            {
                absences.entry((peer.name(), why)).or_default().push(&row.case);
            }
        }
        absences.iter().try_for_each(|((peer, why), cases)| {
            writeln!(out, "\nNo figure for {peer} in {}: {why}", cases.join(", "))
        })
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { measure, ours, rival, rows } = self;
        let peers = &Peer::ALL[..rows.iter().map(|row| row.peers.len()).max().unwrap_or(0)];
        let names: String = peers.iter().map(|peer| format!(" {} |", peer.name())).collect();
        writeln!(out, "| {measure} | {ours} µs | {rival} µs | Ratio | Target | Result |{names}")?;
        writeln!(out, "|---|--:|--:|--:|--:|---|{}", "--:|".repeat(peers.len()))?;
        for row in rows {
            let [ours, rival] = [&row.ours, &row.rival].map(|figures| {
                let micros = figures.as_ref().and_then(|figures| median(figures.micros_per_call.clone()));
                micros.map_or(NOT_MEASURED.into(), |micros| format!("{micros:.1}"))
            });
            let (ratio, result) = row.ratio().map_or((NOT_MEASURED.into(), NOT_MEASURED), |verdict| {
                (times(verdict.measured), verdict.word())
            });
            write!(out, "| {} | {ours} | {rival} | {ratio} | {}× | {result} |", row.case, row.max_ratio)?;
            for peer in peers {
                write!(out, " {} |", row.peer_ratio(*peer).map_or(NOT_MEASURED.into(), times))?;
            }
            writeln!(out)?;
        }
        self.write_absences(out)
    }
}

impl Figure {
    pub const HEADING: &str = "| Case | Figure | Gateway | Target | Result |\n|---|---|--:|--:|---|";
}

impl Display for Figure {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { case, what, verdict } = self;
        write!(out, "| {case} | {what} | {:.1} | {} | {} |", verdict.measured, verdict.target, verdict.word())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(rounds: &[f64], mib: u64) -> Figures {
        Figures { micros_per_call: rounds.into(), peak_anonymous_bytes: mib << 20 }
    }

    /// A report on a gateway that may take twice nginx's time, and 8 MiB.
    fn report(ours: &[f64], rival: &[f64], mib: u64) -> Report {
        let [ours, rival] = [ours, rival].map(|rounds| Some(figures(rounds, mib)));
        let case = "test/legacy-to-modern".into();
        let row = Row { case, max_ratio: 2.0, max_anonymous_mib: Some(8.0), ours, rival, peers: Vec::new() };
        Report { measure: "CPU", ours: "Gateway", rival: "nginx", rows: vec![row] }
    }

    #[test]
    fn a_figure_above_its_target_is_a_miss() {
        assert_eq!(report(&[20.0], &[10.0], 8).misses(), 0);
        assert_eq!(report(&[20.1], &[10.0], 8).misses(), 1);
        let memory = |mib| report(&[20.0], &[10.0], mib).rows[0].memory().unwrap().to_string();
        assert!(memory(8).ends_with("| 8.0 | 8 | met |") && memory(9).ends_with("| 9.0 | 8 | **missed** |"));
    }

    #[test]
    fn a_slow_spell_that_begins_between_two_turns_is_no_miss() {
        assert_eq!(report(&[20.0, 40.0, 40.0], &[10.0, 10.0, 20.0], 8).misses(), 0);
    }

    #[test]
    fn the_tables_give_medians_and_say_which_target_was_missed() {
        let text = report(&[90.0, 24.0, 20.0, 26.0], &[10.0; 4], 4).to_string();
        assert!(text.contains("| test/legacy-to-modern | 25.0 | 10.0 | 2.50× | 2× | **missed** |"), "{text}");
    }

    #[test]
    fn a_peer_has_a_ratio_or_a_reason() {
        let mut report = report(&[20.0], &[10.0], 4);
        report.rows[0].peers = vec![Ok(figures(&[72.0], 0)), Err("it is not installed".into())];
        let text = report.to_string();
        assert!(text.contains("| met | 7.2× | – |"), "{text}");
        assert!(text.contains("supergateway in test/legacy-to-modern: it is not installed"), "{text}");
    }
}
