//! `apply`.

use std::{collections::HashMap, io::Read, path::PathBuf, time::Duration};

use kube::{
    core::{ApiResource, GroupVersionKind, TypeMeta},
    discovery::{ApiCapabilities, Scope, pinned_kind},
};
use kube_cache::{
    Cache, Path,
    apply::{Applied, Applier, Error, Ignore, IgnoreRule, Outcome, TakeOver, compare},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{exit::Exit, output, setup::Setup};

#[derive(clap::Args)]
pub struct Apply {
    /// YAML with any number of documents, or JSON; - is standard input
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,
    /// The field manager to write as
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    manager: String,
    /// Send this path only on create
    #[arg(long, value_name = "POINTER")]
    ignore: Vec<Path>,
    /// Leave alone the fields that this manager owns
    #[arg(long, value_name = "NAME")]
    ignore_manager: Vec<String>,
    /// Take the larger of the desired and the live quantity at this path
    #[arg(long, value_name = "POINTER")]
    grow_only: Vec<Path>,
    /// Send this path only while the live object has no value there
    #[arg(long, value_name = "POINTER")]
    if_absent: Vec<Path>,
    /// Tell the elements of the list at this path apart by this field
    #[arg(long, value_name = "POINTER=FIELD", value_parser = list_key)]
    list_key: Vec<(Path, String)>,
    /// Write to an object that exists and is someone else's
    #[arg(long)]
    adopt: bool,
    /// On the first apply, remove what this manager created, updated or patched and the file lacks
    #[arg(long)]
    take_over: bool,
}

fn list_key(text: &str) -> Result<(Path, String), String> {
    let parts = text.rsplit_once('=').filter(|(_, field)| !field.is_empty());
    let (list, field) = parts.ok_or("it needs a list and a field, as in /spec/rules=path")?;
    let list = list.parse::<Path>().map_err(|error| error.to_string())?;
    Ok((list, field.to_owned()))
}

/// The appliers of the kinds met so far.
struct Kinds<'a> {
    setup: &'a Setup,
    cache: Cache,
    manager: &'a str,
    ignore: Ignore,
    if_absent: Vec<Path>,
    adopt: bool,
    take_over: TakeOver,
    known: HashMap<GroupVersionKind, (Applier, Scope)>,
}

impl Apply {
    pub async fn run(self, setup: &Setup) -> Result<(), Exit> {
        let objects = self.read()?;
        self.check_if_absent(&objects)?;
        let ignore = self.ignore.into_iter().fold(Ignore::new(), Ignore::path);
        let ignore = self.ignore_manager.iter().fold(ignore, Ignore::manager);
        let keys = self.list_key.into_iter();
        let ignore = keys.fold(ignore, |ignore, (list, field)| ignore.list_key(list, field));
        let mut kinds = Kinds {
            setup,
            cache: setup.start().await?,
            manager: &self.manager,
            ignore: self.grow_only.into_iter().fold(ignore, Ignore::grow_only),
            if_absent: self.if_absent,
            adopt: self.adopt,
            take_over: if self.take_over {
                TakeOver::OnFirstApply
            } else {
                TakeOver::default()
            },
            known: HashMap::new(),
        };

        // One failure does not hold back the other objects, as with kubectl.
        let mut result = Ok(());
        let mut never_matched: Option<Vec<IgnoreRule>> = None;
        for (kind, object) in objects {
            let outcome = kinds.apply(kind, object).await.map(|unmatched| {
                let rules = never_matched.get_or_insert_with(|| unmatched.clone());
                rules.retain(|rule| unmatched.contains(rule));
            });
            Exit::keep_last(&mut result, outcome);
        }
        for rule in never_matched.unwrap_or_default() {
            eprintln!("warning: the {rule} matches nothing");
        }
        result
    }

    /// Each if-absent path must match in some object of the file. The others are applied without it.
    fn check_if_absent(&self, objects: &[(GroupVersionKind, Value)]) -> Result<(), Exit> {
        for path in &self.if_absent {
            let rule = Ignore::new().if_absent(path.clone());
            let matches = |object| {
                compare(object, object, &self.manager, &rule)
                    .is_ok_and(|comparison| comparison.unmatched().is_empty())
            };
            if !objects.iter().any(|(_, object)| matches(object)) {
                let file = self.filename.display();
                let why = format!("{file}: the if-absent path {path} matches nothing");
                return Err(Exit::BadCall(why));
            }
        }
        Ok(())
    }

    /// All of the file is checked before any of it is applied.
    fn read(&self) -> Result<Vec<(GroupVersionKind, Value)>, Exit> {
        let bad = |why: &dyn std::fmt::Display| {
            Exit::BadCall(format!("{}: {why}", self.filename.display()))
        };
        let mut bytes = Vec::new();
        let read = if self.filename.as_os_str() == "-" {
            std::io::stdin().read_to_end(&mut bytes)
        } else {
            std::fs::File::open(&self.filename).and_then(|mut file| file.read_to_end(&mut bytes))
        };
        read.map_err(|error| bad(&error))?;
        let objects = kube_cache::read_manifests(&bytes).map_err(|error| bad(&error))?;
        let identify = |(number, object): (usize, Value)| {
            let is_named = object["metadata"]["name"]
                .as_str()
                .is_some_and(|name| !name.is_empty());
            let types = TypeMeta::deserialize(&object).ok().filter(|_| is_named);
            match types.and_then(|types| GroupVersionKind::try_from(types).ok()) {
                Some(kind) => Ok((kind, object)),
                None => Err(bad(&format!(
                    "object {number} needs apiVersion, kind and metadata.name"
                ))),
            }
        };
        (1..).zip(objects).map(identify).collect()
    }
}

impl Kinds<'_> {
    /// Gives the rules that matched nothing.
    async fn apply(
        &mut self,
        kind: GroupVersionKind,
        mut object: Value,
    ) -> Result<Vec<IgnoreRule>, Exit> {
        let (applier, scope) = self.applier(&kind).await?;
        let metadata = &mut object["metadata"];
        let mut name = metadata["name"].as_str().unwrap_or_default().to_owned();
        let mut namespace = None;
        if scope == Scope::Namespaced {
            if metadata["namespace"].is_null() || metadata["namespace"] == "" {
                metadata["namespace"] = self.cache.client().default_namespace().into();
            }
            namespace = metadata["namespace"].as_str();
            name = format!("{}/{name}", namespace.unwrap_or_default());
        }
        if let Ok(reader) = self.cache.dynamic(&ApiResource::from_gvk(&kind)) {
            self.setup.settle(&self.cache, &reader, namespace).await;
        }

        let name = format!("{} {name}", kind.kind);
        let applied = self.setup.in_time(self.send(&applier, &object)).await;
        let applied = applied.map_err(|exit| exit.about(&name))?;
        let paths: Vec<_> = applied
            .differences()
            .iter()
            .map(|d| d.path().to_string())
            .collect();
        let why = if paths.is_empty() {
            String::new()
        } else {
            format!(" ({})", paths.join(", "))
        };
        for path in applied.withheld() {
            eprintln!(
                "warning: {name}: the desired value of {path} was not sent, since all of it is left \
                 to another field manager"
            );
        }
        output::line(format!("{name}{why} {}", applied.outcome()))?;
        let mut unmatched = applied.unmatched().to_vec();
        if applied.outcome() == Outcome::Created {
            // No other manager can have touched it yet.
            unmatched.retain(|rule| !matches!(rule, IgnoreRule::Manager(_)));
        }
        Ok(unmatched)
    }

    /// Applies `object` with those of the if-absent paths that it has, in the file or on the server.
    async fn send(&self, applier: &Applier, object: &Value) -> Result<Applied, Error> {
        let mut paths = self.if_absent.clone();
        loop {
            let rules = paths.iter().cloned().fold(Ignore::new(), Ignore::if_absent);
            match applier.clone().ignore(rules).apply(object).await {
                Err(Error::Unmatched { path, .. }) => paths.retain(|other| *other != path),
                result => return result,
            }
        }
    }

    async fn applier(&mut self, kind: &GroupVersionKind) -> Result<(Applier, Scope), Exit> {
        if let Some(known) = self.known.get(kind) {
            return Ok(known.clone());
        }
        let (resource, capabilities) = self.setup.in_time(self.discover(kind)).await?;
        let applier = Applier::dynamic(
            &self.cache,
            &resource,
            capabilities.scope.clone(),
            self.manager,
        );
        let mut applier = applier.ignore(self.ignore.clone());
        if self.adopt {
            applier = applier.adopt(true);
        }
        let known = (applier.take_over(self.take_over), capabilities.scope);
        self.known.insert(kind.clone(), known.clone());
        Ok(known)
    }

    async fn discover(
        &self,
        kind: &GroupVersionKind,
    ) -> Result<(ApiResource, ApiCapabilities), Exit> {
        // A definition from earlier in the file takes a moment to be served.
        let is_new = self
            .known
            .keys()
            .any(|known| known.kind == "CustomResourceDefinition");
        for _ in 0..if is_new { 50 } else { 1 } {
            match pinned_kind(self.cache.client(), kind).await {
                Err(kube::Error::Discovery(_)) => {}
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                found => {
                    return found.map_err(|error| Exit::from_kube("discover kinds", &error));
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(Exit::NoAnswer(format!(
            "the server has no kind {:?} in {}",
            kind.kind,
            kind.api_version()
        )))
    }
}
