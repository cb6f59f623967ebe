//! A packed informer cache across many namespaces, for Kubernetes controllers.
