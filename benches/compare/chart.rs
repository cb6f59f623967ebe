//! A bar chart of the main figures, as SVG.

use std::fmt::Write;

use crate::protocol::Contender;
use crate::results::Results;
use crate::unit::Unit;

const PANELS: [(&str, &str, Unit); 3] = [
    ("Heap at rest", "sync.heap", Unit::Bytes),
    ("Peak RSS", "sync.peak_rss", Unit::Bytes),
    ("CPU for the first sync", "sync.cpu", Unit::Seconds),
];
const WIDTH: usize = 720;
const BARS_START: usize = 190;
const LONGEST_BAR: f64 = 440.0;

/// `None` until the Pods have been measured.
pub fn svg(results: &Results) -> Option<String> {
    let case = results.case("pods")?;
    let pods = Unit::Count.show(case.objects as f64);
    let (mut body, mut y) = (String::new(), 0);
    for (title, figure, unit) in PANELS {
        let bars: Vec<_> = case
            .rounds
            .keys()
            .filter_map(|&who| Some((who, case.summary(who, figure)?.median)))
            .collect();
        let largest = bars
            .iter()
            .map(|(_, value)| *value)
            .fold(f64::MIN_POSITIVE, f64::max);
        y += 34;
        writeln!(
            body,
            r#"<text x="16" y="{y}" font-weight="bold">{title}, {pods} Pods</text>"#
        )
        .ok()?;
        for (contender, value) in bars {
            y += 22;
            let length = value / largest * LONGEST_BAR;
            let is_ours = matches!(
                contender,
                Contender::KubeCache | Contender::KubeCacheTuned | Contender::KubeCacheDecoded
            );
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
<title>Memory and CPU for {pods} Pods; shorter is better</title>
<rect width="100%" height="100%" fill="white"/>
{body}</svg>
"#
    ))
}
