//! The CPU per call of every gateway, as an SVG.

use std::fmt::{self, Display, Formatter};

use crate::cases::WORKLOADS;
use crate::proxy::peers::Peer;
use crate::report::{Report, Row, times};

const WIDTH: f64 = 760.0;
const AXIS_START: f64 = 150.0;
const AXIS_END: f64 = 640.0;
const LINE_HEIGHT: f64 = 22.0;
const TOP: f64 = 58.0;
/// The axis starts a little below nginx, since a gateway can cost less.
const LEAST_RATIO: f64 = 0.5;
const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#1f2328}.quiet{fill:#656d76}.strong{font-weight:600}\
    line{stroke:#e1e4e8}.nginx{stroke:#656d76}.ours,.peer{stroke-width:12;stroke-linecap:round}\
    .ours{stroke:#0969da}.peer{stroke:#8c959f}";

pub struct Chart(Vec<Line>);

enum Line {
    Heading(&'static str),
    Range { name: &'static str, class: &'static str, least: f64, most: f64 },
}

impl Chart {
    pub fn of(report: &Report) -> Self {
        let mut lines = Vec::new();
        for (title, name) in WORKLOADS.iter().filter_map(|workload| Some((workload.title?, workload.name))) {
            let range = |label, class, ratio: &dyn Fn(&Row) -> Option<f64>| {
                let ratios = || report.rows.iter().filter(|row| row.case.starts_with(name)).filter_map(ratio);
                Some(Line::Range {
                    name: label,
                    class,
                    least: ratios().reduce(f64::min)?,
                    most: ratios().reduce(f64::max)?,
                })
            };
            let Some(ours) = range("eraspan", "ours", &|row| Some(row.ratio()?.measured)) else { continue };
            lines.extend([Line::Heading(title), ours]);
            lines.extend(
                Peer::ALL
                    .into_iter()
                    .filter_map(|peer| range(peer.name(), "peer", &|row| row.peer_ratio(peer))),
            );
        }
        Self(lines)
    }
}

impl Display for Chart {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let greatest =
            self.0.iter().map(|line| if let Line::Range { most, .. } = line { *most } else { 10.0 });
        let decades = greatest.fold(10.0, f64::max).log10().ceil();
        let place = |ratio: f64| {
            let share = (ratio.max(LEAST_RATIO) / LEAST_RATIO).log10() / (decades - LEAST_RATIO.log10());
            (AXIS_START + share * (AXIS_END - AXIS_START)).round()
        };
        let bottom = TOP + LINE_HEIGHT * self.0.len() as f64;
        let (height, labels) = (bottom + 32.0, bottom + 18.0);
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}">"#
        )?;
        writeln!(out, r##"<style>{STYLE}</style><rect width="100%" height="100%" rx="6" fill="#fff"/>"##)?;
        writeln!(out, r#"<text x="16" y="24" class="strong">CPU per call, as a multiple of nginx's</text>"#)?;
        let legend = "Less is better, and the scale is logarithmic. A mark spans the pairings of eras that a gateway serves.";
        writeln!(out, r#"<text x="16" y="43" class="quiet">{legend}</text>"#)?;
        for ratio in (0..=decades as i32).map(|decade| 10_f64.powi(decade)) {
            let (x, class) = (place(ratio), if ratio == 1.0 { "nginx" } else { "" });
            writeln!(out, r#"<line x1="{x}" x2="{x}" y1="{TOP}" y2="{bottom}" class="{class}"/>"#)?;
            writeln!(
                out,
                r#"<text x="{x}" y="{labels}" text-anchor="middle" class="quiet">{ratio}× {class}</text>"#
            )?;
        }
        for (index, line) in self.0.iter().enumerate() {
            let middle = TOP + LINE_HEIGHT * (index as f64 + 0.5);
            let y = middle + 4.0;
            match *line {
                Line::Heading(title) => {
                    let top = middle - LINE_HEIGHT / 2.0;
                    writeln!(
                        out,
                        r##"<rect y="{top}" width="100%" height="{LINE_HEIGHT}" fill="#f6f8fa"/>"##
                    )?;
                    writeln!(out, r#"<text x="16" y="{y}" class="strong">{title}</text>"#)?;
                }
                Line::Range { name, class, least, most } => {
                    let (from, to, after) = (place(least), place(most), place(most).max(place(1.0)) + 14.0);
                    let (least, most) = (times(least), times(most));
                    let figure = if least == most {
                        most
                    } else {
                        format!("{}–{most}", least.trim_end_matches('×'))
                    };
                    writeln!(
                        out,
                        r#"<text x="32" y="{y}">{name}</text><text x="{after}" y="{y}">{figure}</text>"#
                    )?;
                    writeln!(
                        out,
                        r#"<line x1="{from}" x2="{to}" y1="{middle}" y2="{middle}" class="{class}"/>"#
                    )?;
                }
            }
        }
        writeln!(out, "</svg>")
    }
}
