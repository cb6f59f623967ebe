//! What each module may import.

use std::collections::{BTreeMap, BTreeSet};

use crate::read;
use crate::source::{Steps, defined_in, modules, paths};

/// A row of the table of modules.
struct Layer {
    modules: Vec<String>,
    /// The modules that it is limited to, beside the public API. `None` for all that are below it.
    only: Option<Vec<String>>,
}

/// From top to bottom.
fn layers() -> Vec<Layer> {
    let quoted = |cell: &str| cell.split('`').skip(1).step_by(2).map(Into::into).collect();
    let layer = |row: &str| {
        let cells: Vec<_> = row.split('|').collect();
        Layer {
            modules: quoted(cells[1]),
            only: (cells[3].trim() != "all below").then(|| quoted(cells[3])),
        }
    };
    let design = read("DESIGN.md");
    let rows = design.lines().skip_while(|l| !l.starts_with("| module |"));
    let rows = rows.skip(2).take_while(|line| line.starts_with('|'));
    rows.map(layer).collect()
}

/// The modules from `cache` down.
fn core() -> Vec<String> {
    let all = layers().into_iter().flat_map(|layer| layer.modules);
    all.skip_while(|module| module != "cache").collect()
}

fn named() -> BTreeMap<Steps, Vec<Steps>> {
    let with_paths = |(module, code): (Steps, String)| (module.clone(), paths(&module, &code));
    modules().into_iter().map(with_paths).collect()
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn a_module_imports_only_what_its_row_allows() {
    let (layers, named, mut faults) = (layers(), named(), BTreeSet::new());
    let row_of = |module: &String| layers.iter().position(|l| l.modules.contains(module));
    for (module, paths) in named.iter().filter(|(module, _)| !module.is_empty()) {
        let row = row_of(&module[0]).unwrap_or_else(|| panic!("the table lacks {}", module[0]));
        for path in paths.iter().filter(|path| path[0] != module[0]) {
            let (text, other) = (path.join("::") + "::", row_of(&path[0]));
            let is_allowed = match &layers[row].only {
                Some(only) => {
                    other.is_none() || only.iter().any(|m| text.starts_with(&format!("{m}::")))
                }
                None => other.is_some_and(|other| other >= row),
            };
            if !is_allowed {
                faults.insert(format!("{} imports {}", module.join("::"), path.join("::")));
            }
        }
    }
    let listed = layers.iter().flat_map(|layer| &layer.modules);
    let missing = listed.filter(|module| !named.contains_key(&vec![module.to_string()]));
    faults.extend(missing.map(|module| format!("there is no module {module}")));
    assert_none(faults);
}

#[test]
fn the_core_knows_of_no_feature() {
    let (core, modules) = (core(), modules());
    assert!(core.len() > 5);
    let in_core = modules
        .iter()
        .filter(|(module, _)| module.first().is_some_and(|m| core.contains(m)));
    let gated = in_core.filter(|(_, code)| code.contains("feature = \""));
    assert_none(gated.map(|(module, _)| module.join("::")));
}

/// A folder counts as one sibling. Its `mod.rs` is the parent of the files beside it.
#[test]
fn siblings_do_not_import_each_other_in_a_circle() {
    let (named, mut imports) = (named(), BTreeSet::new());
    for (module, paths) in &named {
        for other in paths.iter().map(|path| defined_in(path, &named)) {
            if let Some(fork) = module.iter().zip(&other).position(|(a, b)| a != b) {
                imports.insert((module[..=fork].join("::"), other[..=fork].join("::")));
            }
        }
    }
    assert!(imports.len() > 100);
    // What is left once no import starts or ends a chain lies on a circle.
    loop {
        let (from, to): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
        let before = imports.len();
        imports.retain(|(a, b)| to.contains(a) && from.contains(b));
        if imports.len() == before {
            break;
        }
    }
    assert_none(imports.iter().map(|(a, b)| format!("{a} imports {b}")));
}

#[test]
fn no_type_has_its_methods_in_ten_files_of_a_module() {
    let mut files = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, code) in modules() {
        let heads = code.lines().filter(|line| line.starts_with("impl"));
        for head in heads.filter(|head| !head.contains(" for ")) {
            let named = head.trim_end_matches(" {").rsplit(' ').next().unwrap();
            let name = named.split('<').next().unwrap();
            let files = files
                .entry((module[0].clone(), name.to_owned()))
                .or_default();
            files.insert(module.clone());
        }
    }
    assert!(files[&("informer".into(), "Informer".into())].len() > 1);
    let spread = files.iter().filter(|(_, files)| files.len() >= 10);
    assert_none(spread.map(|(name, files)| format!("{name:?} is in {} files", files.len())));
}
