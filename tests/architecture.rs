//! Keeps the table of modules in `DESIGN.md` true, and the links of the manual working.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

type Names = BTreeSet<String>;

/// Modules that are compiled only for tests and fuzzing, and may import any other.
const FOR_TESTS: [&str; 2] = ["fuzzing", "mutation"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn quoted(cell: &str) -> Vec<String> {
    cell.split('`').skip(1).step_by(2).map(Into::into).collect()
}

/// From top to bottom: the modules of each row, and what they may import.
fn table() -> Vec<(Vec<String>, Names)> {
    let design = std::fs::read_to_string(root().join("DESIGN.md")).unwrap();
    let lines = design.lines();
    let rows = lines
        .skip_while(|line| !line.starts_with("| module |"))
        .skip(2);
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').collect();
        (quoted(cells[1]), quoted(cells[3]).into_iter().collect())
    };
    rows.take_while(|line| line.starts_with('|'))
        .map(row)
        .collect()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| files(entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path],
    }
}

/// The first step of each path that starts at the crate's root. `depth` is how many `super`s lead
/// there.
fn imports(source: &str, depth: usize) -> Names {
    let code = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let code: String = code.flat_map(|line| [line, " "]).collect();
    // In an inline module of tests, `super` is the file itself.
    let outside_tests = code.split("mod tests {").next().unwrap();
    let upwards = "super::".repeat(depth);
    let paths = (code.split("crate::").skip(1)).chain(outside_tests.split(&upwards).skip(1));
    let word = |text: &str| {
        let mut words = text
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap().to_owned()
    };
    let mut names = Names::new();
    for path in paths {
        names.insert(word(path));
        let mut nesting = 0;
        for (at, c) in path.char_indices() {
            nesting += i32::from(c == '{') - i32::from(c == '}');
            match (nesting, c) {
                (0, _) => break,
                (1, '{' | ',') => drop(names.insert(word(&path[at + 1..]))),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

/// What each module of the library imports from the others.
fn actual() -> BTreeMap<String, Names> {
    let (mut all, src) = (BTreeMap::<String, Names>::new(), root().join("src"));
    for file in files(src.clone()) {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let steps: Vec<_> = path.iter().map(|step| step.to_str().unwrap()).collect();
        let depth = steps.iter().filter(|step| **step != "mod").count();
        let mut names = imports(&std::fs::read_to_string(&file).unwrap(), depth);
        names.retain(|name| name != steps[0] && !FOR_TESTS.contains(&&**name));
        all.entry(steps[0].to_owned()).or_default().extend(names);
    }
    all.retain(|module, _| module != "lib" && !FOR_TESTS.contains(&&**module));
    all
}

/// A name that is imported from the crate's root is in no row, so it fails this too.
#[test]
fn each_row_names_just_the_modules_that_it_imports() {
    let (mut actual, mut wrong) = (actual(), Vec::new());
    for (modules, listed) in table() {
        let imported = modules.iter().flat_map(|module| {
            let imported = actual.remove(module);
            imported.unwrap_or_else(|| panic!("there is no module {module}"))
        });
        let imported: Names = imported.collect();
        if imported != listed {
            wrong.push(format!("{modules:?} imports {imported:?}, not {listed:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(actual.is_empty(), "the table lacks {:?}", actual.keys());
}

#[test]
fn imports_point_down_the_table() {
    let table = table();
    assert!(table.len() > 10);
    for (row, (modules, listed)) in table.iter().enumerate() {
        let from_here: Names = table[row..].iter().flat_map(|row| row.0.clone()).collect();
        let upward: Vec<_> = listed.difference(&from_here).collect();
        assert!(upward.is_empty(), "{modules:?} imports {upward:?}");
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let source = "use crate::{a::{B, c}, d, Root};\n// crate::comment\nuse super::super::e;\n\
                  use super::sibling;\nfn f() { crate::g::h() }";
    assert!(imports(source, 2).iter().eq(["Root", "a", "d", "e", "g"]));
}

/// The pages of the manual, as paths from the project's root.
fn pages() -> Vec<String> {
    let docs = files(root().join("docs"));
    let names = docs.iter().filter_map(|file| file.file_name()?.to_str());
    let names = names.filter(|name| name.ends_with(".md"));
    let docs = names.map(|name| format!("docs/{name}"));
    docs.chain(["README.md".into(), "DESIGN.md".into()])
        .collect()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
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
