//! From YAML or JSON text to nodes, with aliases and merge keys resolved.
//!
//! No error here quotes a value, since the text may be a Secret's manifest.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde::de::IgnoredAny;

use super::{
    at,
    node::{Entry, Node, Style, Value, check_depth, unique_keys},
};
use crate::plan::{Mistake, Problem};

/// How much all aliases together may stand for, in bytes of text and [`NODE_WEIGHT`] a node.
const MAX_ALIASED: usize = 16 << 20;
const NODE_WEIGHT: usize = 32;

const SLASH_COMMENT: &str = "a comment starts with '#', not '//'";

/// The documents that have any content.
pub(super) fn documents(text: &str) -> Result<Vec<Node>, Mistake> {
    let text = text.trim_start_matches('\u{feff}');
    let json = json_as_yaml(text);
    let mut loader = Loader {
        text,
        parser: Parser::new_from_str(json.as_ref().map_or(text, |json| &json.0)),
        json_breaks: json.as_ref().map(|json| &*json.1),
        anchors: HashMap::new(),
        aliased: 0,
    };
    let mut documents = Vec::new();
    loop {
        match loader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::DocumentStart(_), _) => {
                loader.anchors.clear();
                documents.extend(
                    loader
                        .child(0)?
                        .map(|tree| tree.node)
                        .filter(|node| !node.is_null()),
                );
            }
            _ => {}
        }
    }
}

/// If the text is one or more JSON objects: the same as YAML, and the lines that this adds.
///
/// YAML has JSON as a subset but for some tabs, escaped surrogate pairs, and values that follow
/// each other. Going through it keeps the lines, the duplicate keys and the spelling of numbers.
fn json_as_yaml(text: &str) -> Option<(String, Vec<usize>)> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut yaml, mut added, mut start, mut line) = (String::new(), Vec::new(), 0, 1);
    while let Some(value) = values.next() {
        value.ok()?;
        let mut rest = &text[start..values.byte_offset()];
        start = values.byte_offset();
        line += rest.matches('\n').count() + 1;
        while let Some((before, after)) = rest.split_once('\\') {
            yaml.push_str(before);
            if let Some(c) = surrogate_pair(after) {
                yaml.push(c);
                rest = &after[11..];
            } else {
                yaml.extend(["\\", after.get(..1)?]);
                rest = &after[1..];
            }
        }
        yaml.extend([rest, "\n--- "]);
        added.push(line);
    }
    Some((yaml.replace('\t', " "), added))
}

/// The character at the start of a text like `ud83d\ude00`.
fn surrogate_pair(text: &str) -> Option<char> {
    let (high, low) = text.get(..11)?.strip_prefix('u')?.split_once("\\u")?;
    let units = [
        u16::from_str_radix(high, 16).ok()?,
        u16::from_str_radix(low, 16).ok()?,
    ];
    char::decode_utf16(units)
        .next()?
        .ok()
        .filter(|c| c.len_utf16() == 2)
}

struct Loader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// For JSON, the lines that were added between its values.
    json_breaks: Option<&'a [usize]>,
    anchors: HashMap<usize, Tree>,
    aliased: usize,
}

/// A node, and what it comes to with its aliases expanded.
#[derive(Clone)]
struct Tree {
    node: Node,
    weight: usize,
    height: usize,
}

impl<'a> Loader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Option<usize>), Mistake> {
        let added = self.json_breaks.unwrap_or_default();
        let original = |line| Some(line - added.partition_point(|start| *start <= line));
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, original(span.start.line()))),
            Some(Err(error)) => {
                let line = error.marker().line();
                let cause = pasted_debris(self.text, line).unwrap_or(error.info());
                Err(syntax(
                    original(line),
                    &format!("not YAML or JSON: {cause}"),
                ))
            }
            None => Ok((Event::StreamEnd, None)),
        }
    }

    /// The next node, or `None` at the end of a list or map.
    fn child(&mut self, depth: usize) -> Result<Option<Tree>, Mistake> {
        let (event, line) = self.next()?;
        let (mut weight, mut height) = (NODE_WEIGHT, 0);
        let (value, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, depth, line).map(Some),
            Event::Scalar(text, style, anchor, tag) => {
                weight += text.len();
                let quoted = is_string_tag(tag.as_deref(), line)? || style != ScalarStyle::Plain;
                let value = match &*text {
                    text if quoted => Value::Scalar(text.into(), Style::Quoted),
                    "" => Value::Nothing,
                    // In a list, YAML would join the comment and the next item into one text.
                    text if text.starts_with("// ") => return Err(syntax(line, SLASH_COMMENT)),
                    "null" if self.json_breaks.is_some() => Value::Nothing,
                    text => Value::Scalar(text.into(), Style::Plain),
                };
                (value, anchor)
            }
            Event::SequenceStart(anchor, ref tag) | Event::MappingStart(anchor, ref tag) => {
                is_string_tag(tag.as_deref(), line)?;
                check_depth(depth + 1, line)?;
                let mut children = Vec::new();
                while let Some(child) = self.child(depth + 1)? {
                    weight += child.weight;
                    height = height.max(child.height);
                    children.push(child.node);
                }
                height += 1;
                let is_list = matches!(event, Event::SequenceStart(..));
                (
                    if is_list {
                        Value::List(children.into())
                    } else {
                        map(&children)?
                    },
                    anchor,
                )
            }
            _ => return Ok(None),
        };
        let tree = Tree {
            node: Node { line, value },
            weight,
            height,
        };
        if anchor != 0 {
            self.anchors.insert(anchor, tree.clone());
        }
        Ok(Some(tree))
    }

    fn alias(&mut self, anchor: usize, depth: usize, line: Option<usize>) -> Result<Tree, Mistake> {
        let unknown = || {
            syntax(
                line,
                "an alias must come after the end of its anchor, in the same document",
            )
        };
        let mut tree = self.anchors.get(&anchor).ok_or_else(unknown)?.clone();
        check_depth(depth + tree.height, line)?;
        self.aliased += tree.weight;
        if self.aliased > MAX_ALIASED {
            let problem = format!("the aliases expand to more than {} MiB", MAX_ALIASED >> 20);
            return Err(at(line, Problem::TooLarge(problem)));
        }
        tree.node.line = line;
        Ok(tree)
    }
}

/// A cause that the parser's own message would not point to, on the line of a fault or just before.
fn pasted_debris(text: &str, line: usize) -> Option<&'static str> {
    let mut nearby = text.lines().take(line).skip(line.saturating_sub(2));
    nearby.find_map(|line| match line.trim_start_matches([' ', '\t']) {
        line if line.starts_with("```") => Some("remove the Markdown fence"),
        line if line.starts_with("//") => Some(SLASH_COMMENT),
        line if line.starts_with('\u{a0}') || line.contains(":\u{a0}") => {
            Some("a no-break space on this line or the one before stands where a plain space must")
        }
        _ => None,
    })
}

/// Refuses all but YAML's own tags: an unquoted selector such as `!canary` reads as one.
fn is_string_tag(tag: Option<&Tag>, line: Option<usize>) -> Result<bool, Mistake> {
    match tag.map(|tag| (tag.is_yaml_core_schema(), &*tag.suffix)) {
        Some((true, "str" | "timestamp")) => Ok(true),
        None | Some((true, "int" | "float" | "bool" | "null" | "map" | "seq" | "merge")) => {
            Ok(false)
        }
        Some(_) => Err(syntax(
            line,
            "YAML reads a leading '!' as a tag: put the value in quotes",
        )),
    }
}

/// Pairs keys with values. A map's own keys beat merged ones, and an earlier merge a later one.
fn map(children: &[Node]) -> Result<Value, Mistake> {
    let (mut entries, mut merges) = (Vec::new(), Vec::new());
    for [key, node] in children.as_chunks().0 {
        let Value::Scalar(text, style) = &key.value else {
            return Err(syntax(
                key.line,
                "a key must be text, not nothing, a list or a map",
            ));
        };
        let is_merge = &**text == "<<" && *style == Style::Plain;
        let entry = Entry {
            key: text.clone(),
            line: key.line,
            node: node.clone(),
        };
        if is_merge { &mut merges } else { &mut entries }.push(entry);
    }
    unique_keys(&merges)?;
    let mut keys = unique_keys(&entries)?;
    for merge in &merges {
        let sources = match &merge.node.value {
            Value::List(sources) => sources,
            _ => std::slice::from_ref(&merge.node),
        };
        for source in sources {
            let Value::Map(merged) = &source.value else {
                return Err(syntax(merge.line, "'<<' takes a map, or a list of maps"));
            };
            entries.extend(
                merged
                    .iter()
                    .filter(|entry| keys.insert(entry.key.clone()))
                    .cloned(),
            );
        }
    }
    Ok(Value::Map(entries.into()))
}

fn syntax(line: Option<usize>, cause: &str) -> Mistake {
    at(line, Problem::Syntax(cause.into()))
}
