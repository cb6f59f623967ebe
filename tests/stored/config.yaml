# Every key of the config file, in each form that it takes.
defaults: {labels: managed-by=my-controller, resync: 1h30m}
clusterScoped: {labels: ""}
namespaces:
  my-system: {labels: "", storage: decoded}
  team-b:
selectedNamespaces:
  - {where: env=prod, andLabels: tier=web}
otherNamespaces: &lean
  strip: [/metadata/managedFields]
excludeNamespaces: [kube-system]
narrowTo: [team-a, team-c, kube-system]
decodedBudget: 16Mi
kinds:
  configmaps:
  secrets:
    metadataOnly: true
    otherNamespaces: {}
    excludeNamespaces: [team-c]
    namespaces:
      my-system: {metadataOnly: false, names: [tls, webhook-tls]}
  pods:
    <<: *lean
    labels: {version: 1.10}
    fields: spec.nodeName=node-1
    andFields: status.phase!=Succeeded
    andStrip: ["/spec/containers/[name=sidecar]", /spec/containers/*/env]
    selectedNamespaces:
      - {where: env=dev, resync: 0}
  deployments.apps:
    singleWatch: true
    namespaces: [team-a, team-b]
    labels:
      matchLabels: {app: web}
      matchExpressions: [{key: tier, operator: In, values: [web, api]}]
    keep: [/spec/replicas, /metadata/labels]
  nodes:
    labels: [left, right=yes]
    excludeLabels: skip
    storage: packed
  widgets.example.com: {optional: true}
