//! Reads which module of the library imports which.

use std::collections::BTreeMap;

use crate::{files, read, root};

/// The steps from the crate's root to a module or an item.
pub type Steps = Vec<String>;

/// Files that are compiled only for tests and fuzzing, and may import any other.
const FOR_TESTS: [&str; 5] = ["fuzzing", "model_test", "mutation", "simulation", "tests"];

/// The code of each file, without its comments and tests.
pub fn modules() -> BTreeMap<Steps, String> {
    let (mut modules, src) = (BTreeMap::new(), root().join("src"));
    for file in files(src.clone()) {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let steps = path.iter().map(|step| step.to_str().unwrap().to_owned());
        let steps: Steps = steps.filter(|s| s != "mod" && s != "lib").collect();
        let is_rust = file.extension().is_some_and(|extension| extension == "rs");
        if is_rust && !steps.iter().any(|step| FOR_TESTS.contains(&&**step)) {
            modules.insert(steps, code(&read(file)));
        }
    }
    modules
}

fn code(source: &str) -> String {
    let lines = source.lines().take_while(|line| *line != "mod tests {");
    let lines = lines.filter(|line| !line.trim_start().starts_with("//"));
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// Adds each path in the tree at the start of `text`, such as `a::{b, c::D}`, and gives the rest.
fn expand<'a>(mut prefix: Steps, text: &'a str, paths: &mut Vec<Steps>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = expand(prefix.clone(), rest, paths);
            rest = rest[rest.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
    let (step, rest) = text.split_at(end.unwrap_or(text.len()));
    match step {
        "crate" => prefix.clear(),
        "super" => drop(prefix.pop()),
        "self" | "" => {}
        step => prefix.push(step.to_owned()),
    }
    match rest.strip_prefix("::") {
        Some(rest) => expand(prefix, rest, paths),
        None => {
            paths.push(prefix);
            rest
        }
    }
}

/// The paths that a module names. One in another crate comes out as if it were in this module.
pub fn paths(module: &Steps, mut code: &str) -> Vec<Steps> {
    let (mut paths, mut previous) = (Vec::new(), ' ');
    while let Some(first) = code.chars().next() {
        let starts = |text: &str| !previous.is_alphanumeric() && code.starts_with(text);
        code = if starts("pub(") {
            code.split_once(')').unwrap().1
        } else if starts("use ") {
            expand(module.clone(), &code[4..], &mut paths)
        } else if starts("crate::") || starts("super::") {
            expand(module.clone(), code, &mut paths)
        } else {
            &code[first.len_utf8()..]
        };
        previous = first;
    }
    paths
}

/// The file that defines what a path names, past the modules that only hand it on.
pub fn defined_in(path: &Steps, named: &BTreeMap<Steps, Vec<Steps>>) -> Steps {
    let is_file = |length: &usize| named.contains_key(&path[..*length]);
    let (file, items) = path.split_at((0..=path.len()).rfind(is_file).unwrap());
    let is_handed_on = |inner: &&Steps| {
        inner.last() == items.first()
            && inner.starts_with(file)
            && inner.len() > file.len() + 1
            && named.contains_key(&inner[..=file.len()])
    };
    match named[file].iter().find(is_handed_on) {
        Some(inner) => defined_in(inner, named),
        None => file.to_vec(),
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let source = "use crate::{a::{self, B as C,}, Root};\n// crate::comment\nuse super::super::e;\n\
                  pub(in crate::x) fn f() { super::sibling::h() }\nmod tests {\nuse crate::t;";
    let paths = paths(&vec!["x".into(), "y".into()], &code(source));
    let paths: Vec<_> = paths.iter().map(|path| path.join("::")).collect();
    assert_eq!(paths, ["a", "a::B", "Root", "e", "x::sibling::h"]);
}
