//! Starts to cache a kind when it is first needed.

use kube::Resource;
use serde::de::DeserializeOwned;

use super::Cache;
use crate::{config::Kind, error::Result, read::Reader};

impl Cache {
    /// A [`reader`](Self::reader) that has synced. If the kind is not cached yet, it is
    /// [added](Self::add_kind) first, under the cache's default rules.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Service;
    /// # async fn example(cache: kube_cache::Cache) -> kube_cache::Result<()> {
    /// let services = cache.reader_or_add::<Service>().await?;
    /// println!("{} Services", services.query().count()?);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`](crate::Error::Config) if the server lacks the kind, or the cache has
    /// another version of it. [`Error::NotSynced`](crate::Error::NotSynced) if a branch keeps
    /// failing, for want of rights, say; the kind then stays in the cache, and keeps trying.
    pub async fn reader_or_add<K>(&self) -> Result<Reader<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        self.add_kind(Kind::<K>::new()).await?;
        let reader = self.reader()?;
        reader.ready().await?;
        Ok(reader)
    }
}
