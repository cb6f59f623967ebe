//! Has one library write and judge records.

use anyhow::Result;
use kube::Client;
use kube::api::{ApiResource, DynamicObject};
use kube::discovery::Scope;

use super::library::Cache;
use super::library::apply::{RecordStore, Records, StoreError, Tracker};
use crate::records::{ANNOTATION, Form, IGNORED, Slot, Verdict};

pub struct Judge(Tracker<DynamicObject>);

impl Judge {
    pub async fn new(
        client: Client,
        resource: &ApiResource,
        form: &Form,
        key: Option<&str>,
    ) -> Result<Self> {
        let cache = Cache::builder().start(client).await?;
        let records = match form {
            Form::Digest => Records::digest(ANNOTATION),
            Form::Compressed => Records::compressed(ANNOTATION),
            Form::Custom(slot) => Records::custom(slot.clone()),
        };
        let mut tracker = Tracker::dynamic(&cache, resource, Scope::Namespaced).storage(records);
        for path in IGNORED {
            tracker = tracker.ignore(path.parse()?);
        }
        Ok(Self(key.into_iter().fold(tracker, Tracker::key)))
    }

    #[allow(dead_code, reason = "only the release writes")]
    pub async fn mark_handled(&self, object: &DynamicObject) -> Result<()> {
        Ok(self.0.check(object).await?.mark_handled().await?)
    }

    pub async fn verdict(&self, object: &DynamicObject) -> Result<Verdict> {
        let check = self.0.check(object).await?;
        let diff = check.diff().map(|edits| {
            let edits = edits.iter();
            edits
                .map(|edit| {
                    (
                        edit.path().to_string(),
                        edit.before().cloned(),
                        edit.after().cloned(),
                    )
                })
                .collect()
        });
        Ok(Verdict {
            change: format!("{:?}", check.change()),
            problem: check.problem().map(|problem| format!("{problem:?}")),
            diff,
        })
    }
}

impl RecordStore<DynamicObject> for Slot {
    async fn fetch(&self, _: &DynamicObject) -> Result<Option<String>, StoreError> {
        Ok(self.record.get().cloned())
    }

    async fn store(&self, _: &DynamicObject, record: &str) -> Result<(), StoreError> {
        Ok(self.record.set(record.to_owned())?)
    }

    fn room_for_copy(&self) -> usize {
        self.room
    }
}
