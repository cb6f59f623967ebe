//! What every test on a real server starts from.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::{ApiResource, DynamicObject};
use kube_cache::{Builder, Cache, Reader};
use serde_json::json;

use crate::support::caches::{builder, synced};
use crate::support::objects::{config_map, object, write, write_as};
use crate::support::{AuditEvent, RealServer, User, crd, unique};

/// One test's corner of a shared server: three namespaces, and a user whose requests are audited.
pub struct Site<'a> {
    pub server: &'a RealServer,
    pub admin: Client,
    pub user: User,
    /// In their sorted order.
    pub namespaces: [String; 3],
    /// A word that no other test has, for labels and API groups.
    pub own: String,
}

impl<'a> Site<'a> {
    pub async fn new() -> Self {
        let server = RealServer::shared().await;
        Self::on(server, server.superuser()).await
    }

    pub async fn without_rights() -> Self {
        let server = RealServer::shared().await;
        Self::on(server, server.user()).await
    }

    pub async fn on(server: &'a RealServer, user: User) -> Self {
        let made = tokio::join!(
            server.namespace("a"),
            server.namespace("b"),
            server.namespace("c")
        );
        Self {
            server,
            admin: server.admin(),
            user,
            namespaces: made.into(),
            own: unique("own"),
        }
    }

    /// The first of its namespaces.
    pub fn namespace(&self) -> &str {
        &self.namespaces[0]
    }

    /// Puts the namespaces for `$a`, `$b` and `$c`, and the site's word for `$own`.
    pub fn fill(&self, text: &str) -> String {
        let names = ["$a", "$b", "$c"].into_iter().zip(&self.namespaces);
        let text = text.replace("$own", &self.own);
        names.fold(text, |text, (short, name)| text.replace(short, name))
    }

    pub fn each(&self, texts: &[&str]) -> Vec<String> {
        texts.iter().map(|text| self.fill(text)).collect()
    }

    pub fn client(&self) -> Client {
        self.server.client(&self.user)
    }

    pub fn builder(&self, yaml: &str) -> Builder {
        builder(&self.fill(yaml))
    }

    pub async fn cache(&self, yaml: &str) -> Cache {
        synced(self.builder(yaml), self.client()).await
    }

    pub async fn config_maps(&self, yaml: &str) -> (Cache, Reader<ConfigMap>) {
        let cache = self.cache(yaml).await;
        let reader = cache.reader().unwrap();
        (cache, reader)
    }

    pub async fn put(&self, key: &str, labels: &str, value: &str) -> ConfigMap {
        let object = config_map(&self.fill(key), &self.fill(labels), value);
        write(&self.admin, &object).await
    }

    /// Installs `widgets.$own.example.com`, which a catch-all has to itself.
    pub async fn install_widgets(&self) -> ApiResource {
        let crd = crd(&self.fill("$own.example.com"), "Widget", true);
        self.server.install_crd(&crd).await
    }

    pub async fn put_widget(
        &self,
        widgets: &ApiResource,
        key: &str,
        labels: &str,
    ) -> DynamicObject {
        let object = object(&self.fill(key), labels, json!({"spec": {"size": 1}}));
        write_as(&self.admin, widgets, object).await
    }

    /// The user's requests for one resource.
    pub fn requests(&self, resource: &str) -> Vec<AuditEvent> {
        let mut requests = self.server.audit(&self.user);
        requests.retain(|request| request.resource == resource);
        requests
    }

    /// Waits until the user has this many watches of a resource open, and returns them.
    pub async fn open_watches(&self, resource: &str, count: usize) -> Vec<AuditEvent> {
        let mut open = Vec::new();
        crate::support::eventually(&format!("{count} watches are open"), || {
            open = self.requests(resource);
            open.retain(AuditEvent::is_open_watch);
            open.len() == count
        })
        .await;
        open
    }
}
