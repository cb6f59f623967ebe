//! A bar chart of the main figures, as SVG.

use std::fmt::Write;

use crate::protocol::Contender;
use crate::results::Results;
use crate::unit::Unit;

/// A title, a case and a figure.
#[rustfmt::skip]
const PANELS: [(&str, &str, &str, Unit); 5] = [
    ("Heap at rest", "pods", "sync.heap", Unit::Bytes),
    ("Heap after ten minutes of a controller", "steady", "steady.heap", Unit::Bytes),
    ("CPU for those ten minutes", "steady", "steady.cpu", Unit::Seconds),
    ("Heap while all are listed on every event", "rescan-pods", "rescan.heap", Unit::Bytes),
    ("Time to ready", "pods", "sync.wall", Unit::Seconds),
];
const SHOWN: [Contender; 4] = [
    Contender::KubeCache,
    Contender::KubeCacheTuned,
    Contender::KubeRuntimeTuned,
    Contender::ControllerRuntimeTuned,
];
const WIDTH: usize = 720;
const BARS_START: usize = 190;
const LONGEST_BAR: f64 = 440.0;

/// `None` until its cases have been measured.
pub fn svg(results: &Results) -> Option<String> {
    let pods = Unit::Count.show(results.case("pods")?.objects as f64);
    let mut y = 28;
    let title = format!("A cache of {pods} Pods. Shorter is better.");
    let mut body = format!("<text x=\"16\" y=\"{y}\" font-size=\"16\">{title}</text>\n");
    for (title, case, figure, unit) in PANELS {
        let case = results.case(case)?;
        let bars = SHOWN.into_iter();
        let bars = bars.filter_map(|who| Some((who, case.summary(who, figure)?.median)));
        let bars: Vec<_> = bars.collect();
        let largest = bars
            .iter()
            .map(|(_, value)| *value)
            .fold(f64::MIN_POSITIVE, f64::max);
        y += 34;
        writeln!(
            body,
            r#"<text x="16" y="{y}" font-weight="bold">{title}</text>"#
        )
        .ok()?;
        for (contender, value) in bars {
            y += 22;
            let length = value / largest * LONGEST_BAR;
            let is_ours = matches!(contender, Contender::KubeCache | Contender::KubeCacheTuned);
            let fill = if is_ours { "#0969da" } else { "#8c959f" };
            let (top, end) = (y - 13, BARS_START as f64 + length + 6.0);
            writeln!(body, r#"<text x="16" y="{y}">{}</text>"#, contender.title()).ok()?;
            writeln!(body, r#"<rect x="{BARS_START}" y="{top}" width="{length:.1}" height="16" fill="{fill}"/>"#).ok()?;
            writeln!(
                body,
                r#"<text x="{end:.1}" y="{y}">{}</text>"#,
                unit.show(value)
            )
            .ok()?;
        }
    }
    let height = y + 20;
    Some(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">
<title>{title}</title>
<rect width="100%" height="100%" fill="white"/>
{body}</svg>
"#
    ))
}
