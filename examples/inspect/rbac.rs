//! `rbac`.

use kube_cache::Grantee;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{exit::Exit, output, replicas::ReplicaFlags, setup::Setup};

#[derive(clap::Args)]
pub struct Rbac {
    #[command(flatten)]
    to: Subject,
    #[command(flatten)]
    replicas: ReplicaFlags,
    /// Also print a FlowSchema that keeps the Leases from waiting behind lists
    #[arg(long, requires = "replicas")]
    flow_schema: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Subject {
    /// Grant the rights to this user
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// Grant the rights to this service account
    #[arg(long, value_name = "NS/NAME", value_parser = namespaced_name)]
    service_account: Option<(String, String)>,
}

pub fn namespaced_name(text: &str) -> Result<(String, String), &'static str> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok((namespace.into(), name.into()))
        }
        _ => Err("expected NAMESPACE/NAME"),
    }
}

impl Rbac {
    pub async fn run(self, setup: &Setup) -> Result<(), Exit> {
        let user = self.to.user.unwrap_or_default();
        let (who, grantee) = match self.to.service_account {
            Some((namespace, name)) => (
                format!("{namespace}:{name}"),
                Grantee::service_account(namespace, name),
            ),
            None => (user.clone(), Grantee::user(user)),
        };
        // Each grantee gets roles of its own. A role's name may have any character but these two.
        let name = format!("kube-cache:{}", who.replace(['/', '%'], "_"));
        let plan = self.replicas.add_to(setup).plan().await?;
        let rbac = plan.rbac(&name, &grantee);
        if let Some(mut schema) = plan.flow_schema("", &grantee).filter(|_| self.flow_schema) {
            // Its name is cluster-wide and may have few characters, so it goes by what it matches.
            let digest = Sha256::digest(schema["spec"].to_string());
            let digest = String::from_iter(digest[..8].iter().map(|byte| format!("{byte:02x}")));
            schema["metadata"]["name"] = format!("kube-cache-leases-{digest}").into();
            document(&schema)?;
        }
        if let Some((role, binding)) = rbac.cluster_role() {
            document(role)?;
            document(binding)?;
        }
        rbac.roles()
            .iter()
            .try_for_each(|(role, binding)| document(role).and_then(|()| document(binding)))
    }
}

fn document(object: &impl Serialize) -> Result<(), Exit> {
    let yaml =
        serde_saphyr::to_string(object).map_err(|error| Exit::NoAnswer(error.to_string()))?;
    output::line(format!("---\n{}", yaml.trim_end()))
}
