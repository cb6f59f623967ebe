//! Turns YAML text into nodes, and resolves aliases and merge keys on the way.
//!
//! An alias (`*name`) repeats the value that has the anchor `&name`. A merge key (`<<`) adds the
//! entries of other maps to the map that has it.
//!
//! The nodes are built from the parser's events, because the ready-made loader would read some files
//! differently: `serde-saphyr` merges the keys `1` and `0x1` into one, and
//! accepts a `<<` with nothing after it.
//!
//! No error here quotes a value, since the text may be a Secret's manifest.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::{
    at,
    node::{Entry, Node, Style, Value, check_depth, unique_keys},
    syntax,
};
use crate::error::{Mistake, Problem};

/// The most that all aliases in a file may weigh together. A node's weight is the bytes of its text
/// plus [`NODE_WEIGHT`], plus the weight of the nodes in it. Without a limit, a few lines of aliases
/// to aliases could expand to gigabytes.
const MAX_ALIASED: usize = 16 << 20;
const NODE_WEIGHT: usize = 32;

const SLASH_COMMENT: &str = "a comment starts with '#', not '//'";

pub(super) fn documents(text: &str) -> Result<Vec<Node>, Mistake> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut loader = Loader {
        text,
        parser: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        aliased: 0,
    };
    let mut documents = Vec::new();
    loop {
        match loader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::DocumentStart(..), _) => {
                loader.anchors.clear();
                documents.extend(loader.child(0)?.map(|tree| tree.node));
            }
            _ => {}
        }
    }
}

struct Loader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// The anchored values of the current document, by the parser's number for each anchor.
    anchors: HashMap<usize, Tree>,
    /// The weight of all aliases so far.
    aliased: usize,
}

/// A node, with the weight and the levels of nesting that it has once its aliases are expanded.
#[derive(Clone)]
struct Tree {
    node: Node,
    weight: usize,
    height: usize,
}

impl<'a> Loader<'a> {
    /// Gives the parser's next event and its line.
    fn next(&mut self) -> Result<(Event<'a>, Option<usize>), Mistake> {
        match self.parser.next_event() {
            Some(Ok((mut event, span))) => {
                // The parser writes `~` where the file has nothing, but here a `~` is text.
                if let Event::Scalar(text, ScalarStyle::Plain, ..) = &mut event
                    && span.slice(self.text) != Some("~")
                    && text == "~"
                {
                    *text = "".into();
                }
                Ok((event, Some(span.start.line())))
            }
            Some(Err(error)) => {
                let line = error.marker().line();
                let cause =
                    pasted_debris(self.text, line).map_or_else(|| error.info(), String::from);
                Err(syntax(Some(line), &format!("not YAML or JSON: {cause}")))
            }
            None => Ok((Event::StreamEnd, None)),
        }
    }

    /// Reads the next node, which is inside `depth` lists and maps. Gives `None` where the list or
    /// map around it ends.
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
                    // This was meant as a comment. In a list, YAML joins it to the next item.
                    text if text.starts_with("// ") => return Err(syntax(line, SLASH_COMMENT)),
                    text => Value::Scalar(text.into(), Style::Plain),
                };
                (value, anchor)
            }
            Event::SequenceStart(_, anchor, ref tag) | Event::MappingStart(_, anchor, ref tag) => {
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
        // The parser gives the number 0 to a node that has no anchor.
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

/// Explains a syntax error by what pasting from a web page or a chat left on its line or the one
/// before. The parser's own message would not point to that.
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

/// Says whether a tag, such as `!!str`, makes its value text. Unknown tags are refused, because YAML
/// reads an unquoted selector such as `!canary` as a tag on an empty value.
fn is_string_tag(tag: Option<&Tag>, line: Option<usize>) -> Result<bool, Mistake> {
    let suffix = tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    match suffix.as_ref().map(Option::as_deref) {
        Some(Some("str" | "timestamp")) => Ok(true),
        None | Some(Some("int" | "float" | "bool" | "null" | "map" | "seq" | "merge")) => Ok(false),
        Some(_) => Err(syntax(
            line,
            "YAML reads a leading '!' as a tag: put the value in quotes",
        )),
    }
}

/// Makes a map of `children`, which are keys and values in turn. The map's own keys win over merged
/// ones, and of two merged maps the earlier one wins.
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
