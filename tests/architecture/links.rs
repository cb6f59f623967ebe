//! The links of the manual work, in the repository and in rustdoc.

use std::collections::BTreeSet;
use std::path::Path;

use crate::{files, read, root};

/// The pages of the manual, as paths from the project's root.
fn pages() -> Vec<String> {
    let docs = files(root().join("docs"));
    let names = docs.iter().filter_map(|file| file.file_name()?.to_str());
    let names = names.filter(|name| name.ends_with(".md"));
    let docs = names.map(|name| format!("docs/{name}"));
    docs.chain(["README.md".into(), "DESIGN.md".into()])
        .collect()
}

/// The lines of a page that are outside its code blocks.
fn prose(page: impl AsRef<Path>) -> Vec<String> {
    let mut is_code = false;
    let is_prose = |line: &&str| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    };
    read(page)
        .lines()
        .filter(is_prose)
        .map(Into::into)
        .collect()
}

fn has_section(page: impl AsRef<Path>, anchor: &str) -> bool {
    let is_dropped = |c: char| !c.is_alphanumeric() && !"-_ ".contains(c);
    prose(page).iter().any(|line| {
        let title = line.trim_start_matches('#').trim().to_lowercase();
        line.starts_with('#') && title.replace(is_dropped, "").replace(' ', "-") == anchor
    })
}

fn assert_in_guide(path: &str) {
    let is_listed = read("src/guide.rs").contains(&format!("{path:?}"));
    assert!(is_listed, "src/guide.rs lacks {path}");
}

/// Rustdoc's own pages use these ids, so it adds `-1` to that of a section with such a title.
const RUSTDOC_IDS: [&str; 5] = ["fields", "help", "layout", "search", "settings"];

/// Where a relative link in `page` must lead in rustdoc.
fn in_rustdoc(page: &str, target: &str) -> String {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let path = match file {
        "" => root().join(page),
        file => root().join(page).with_file_name(file),
    };
    assert!(path.exists(), "{page}: there is no {file}");
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let module = |name: &str| name.to_lowercase().replace(is_separator, "_");
    if file.ends_with(".svg") {
        // Rustdoc copies no images, so the link holds the image itself.
        let escape = |svg: String, c: char| svg.replace(c, &format!("%{:02X}", u32::from(c)));
        let svg = "%#&<>\\\n".chars().fold(read(&path), escape);
        format!("<data:image/svg+xml,{svg}>")
    } else if file.ends_with("LICENSE") {
        "https://www.apache.org/licenses/LICENSE-2.0".into()
    } else if path.extension().is_none_or(|extension| extension != "md") {
        let shown = if path.is_dir() {
            path.join("main.rs")
        } else {
            path
        };
        let (shown, root) = (
            shown.canonicalize().unwrap(),
            root().canonicalize().unwrap(),
        );
        let shown = shown.strip_prefix(root).unwrap().to_str().unwrap();
        assert_in_guide(shown);
        format!(
            "crate::guide::files::{}",
            module(shown.trim_end_matches(".rs"))
        )
    } else {
        let name = module(path.file_stem().unwrap().to_str().unwrap());
        if anchor.is_empty() {
            return format!("crate::guide::{name}");
        }
        assert!(has_section(&path, anchor), "{page}: there is no {target}");
        let suffix = if RUSTDOC_IDS.contains(&anchor) {
            "-1"
        } else {
            ""
        };
        format!("crate::guide::{name}#{anchor}{suffix}")
    }
}

#[test]
fn the_guide_has_every_page_and_its_links_work_in_rustdoc() {
    let mut links = BTreeSet::new();
    for page in pages() {
        assert_in_guide(&page);
        for line in prose(&page) {
            let outside_code: String = line.split('`').step_by(2).collect();
            for rest in outside_code.split("](").skip(1) {
                let target = rest.split(')').next().unwrap();
                let works = match target.strip_prefix('#') {
                    Some(anchor) => has_section(&page, anchor) && !RUSTDOC_IDS.contains(&anchor),
                    None => target.starts_with("http"),
                };
                assert!(works, "{page}: mend {target}, or link to it by a reference");
            }
            if let Some((label, target)) = line.split_once("]: ")
                && label.starts_with('[')
                && !target.starts_with("http")
            {
                links.insert((label[1..].to_owned(), in_rustdoc(&page, target)));
            }
        }
    }
    let lines = links.iter().map(|(label, to)| format!("[{label}]: {to}\n"));
    let expected = lines.collect::<String>() + "\n";
    if std::env::var_os("UPDATE_LINKS").is_some() {
        std::fs::write(root().join("src/guide/links.md"), &expected).unwrap();
    }
    assert!(
        read("src/guide/links.md") == expected,
        "src/guide/links.md is out of date: run `UPDATE_LINKS=1 cargo test --test architecture`"
    );
}

/// Rustdoc has the definitions of all pages, so only a git host would show such a link as broken.
#[test]
fn each_page_defines_the_references_that_it_uses() {
    let mut undefined = Vec::new();
    for page in pages() {
        let lines = prose(&page);
        let is_defined = |label: &str| {
            lines
                .iter()
                .any(|line| line.starts_with(&format!("[{label}]: ")))
        };
        for line in &lines {
            let outside_code: String = line.split('`').step_by(2).collect();
            let labels = outside_code
                .split("][")
                .skip(1)
                .filter_map(|rest| rest.split(']').next());
            undefined.extend(
                labels
                    .filter(|label| !is_defined(label))
                    .map(|label| (page.clone(), label.to_owned())),
            );
        }
    }
    assert_eq!(undefined, []);
}
