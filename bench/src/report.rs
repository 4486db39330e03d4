//! Judges the figures against their targets, and sets both out as Markdown.

use std::fmt::{self, Display, Formatter};
use std::iter::zip;

use crate::cases::MIB;
use crate::meter::Figures;

const NOT_MEASURED: &str = "–";

pub struct Report {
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
}

struct Verdict {
    measured: f64,
    target: f64,
}

impl Verdict {
    fn is_met(&self) -> bool {
        self.measured <= self.target
    }

    fn word(&self) -> &'static str {
        if self.is_met() { "met" } else { "**missed**" }
    }
}

impl Row {
    /// Each round is compared with its neighbour, since a shared machine's speed drifts from second to second.
    fn ratio(&self) -> Option<Verdict> {
        let rounds = zip(&self.ours.as_ref()?.micros_per_call, &self.rival.as_ref()?.micros_per_call);
        let measured = median(rounds.map(|(ours, rival)| ours / rival).collect())?;
        Some(Verdict { measured, target: self.max_ratio })
    }

    fn memory(&self) -> Option<Verdict> {
        let measured = self.ours.as_ref()?.peak_anonymous_bytes as f64 / MIB as f64;
        Some(Verdict { measured, target: self.max_anonymous_mib? })
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

impl Report {
    pub fn misses(&self) -> usize {
        let verdicts = self.rows.iter().flat_map(|row| [row.ratio(), row.memory()]).flatten();
        verdicts.filter(|verdict| !verdict.is_met()).count()
    }

    fn write_cpu(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "| Case | {} µs/call | {} µs/call | Ratio | Target | Result |", self.ours, self.rival)?;
        writeln!(out, "|---|--:|--:|--:|--:|---|")?;
        for row in &self.rows {
            let [ours, rival] = [&row.ours, &row.rival].map(|figures| {
                let micros = figures.as_ref().and_then(|figures| median(figures.micros_per_call.clone()));
                micros.map_or(NOT_MEASURED.into(), |micros| format!("{micros:.1}"))
            });
            let (ratio, result) = row.ratio().map_or((NOT_MEASURED.into(), NOT_MEASURED), |verdict| {
                (format!("{:.2}×", verdict.measured), verdict.word())
            });
            let target = row.max_ratio;
            writeln!(out, "| {} | {ours} | {rival} | {ratio} | {target}× | {result} |", row.case)?;
        }
        Ok(())
    }

    fn write_memory(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let verdicts: Vec<_> = self.rows.iter().filter_map(|row| Some((&row.case, row.memory()?))).collect();
        if !verdicts.is_empty() {
            writeln!(out, "\n| Case | {} peak anonymous MiB | Target | Result |", self.ours)?;
            writeln!(out, "|---|--:|--:|---|")?;
        }
        for (case, verdict) in verdicts {
            writeln!(out, "| {case} | {:.1} | {} | {} |", verdict.measured, verdict.target, verdict.word())?;
        }
        Ok(())
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.write_cpu(out)?;
        self.write_memory(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A report on a gateway that may take twice nginx's time, and 8 MiB.
    fn report(ours: &[f64], rival: &[f64], mib: u64) -> Report {
        let [ours, rival] = [ours, rival]
            .map(|rounds| Some(Figures { micros_per_call: rounds.into(), peak_anonymous_bytes: mib << 20 }));
        let case = "test/legacy-to-modern".into();
        let row = Row { case, max_ratio: 2.0, max_anonymous_mib: Some(8.0), ours, rival };
        Report { ours: "Gateway", rival: "nginx", rows: vec![row] }
    }

    #[test]
    fn a_figure_above_its_target_is_a_miss() {
        assert_eq!(report(&[20.0], &[10.0], 8).misses(), 0);
        assert_eq!(report(&[20.1], &[10.0], 8).misses(), 1);
        assert_eq!(report(&[20.0], &[10.0], 9).misses(), 1);
    }

    #[test]
    fn a_slow_spell_that_begins_between_two_turns_is_no_miss() {
        assert_eq!(report(&[20.0, 40.0, 40.0], &[10.0, 10.0, 20.0], 8).misses(), 0);
    }

    #[test]
    fn the_tables_give_medians_and_say_which_target_was_missed() {
        let text = report(&[90.0, 24.0, 20.0, 26.0], &[10.0; 4], 4).to_string();
        assert!(text.contains("| test/legacy-to-modern | 25.0 | 10.0 | 2.50× | 2× | **missed** |"), "{text}");
        assert!(text.contains("| test/legacy-to-modern | 4.0 | 8 | met |"), "{text}");
    }
}
