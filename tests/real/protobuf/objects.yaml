# One object of each built-in kind. Those that a server does not have are left out.
apiVersion: v1
kind: Namespace
metadata: {name: sample, labels: {tier: ""}, annotations: {note: "<a href=\"x\">é&😀\u2028\t\u0001</a>\n"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sample, finalizers: [example.com/keep]}
data: {empty: "", script: "if [ $a -lt 2 ] && true; then\n\techo \"a\\b\" >out\nfi\n"}
binaryData: {bytes: AP8Q, none: ""}
immutable: false
---
apiVersion: v1
kind: Secret
metadata: {name: sample}
stringData: {empty: "", one: a, long: a value that is long enough for the vector code of base64 to run}
---
apiVersion: v1
kind: Pod
metadata:
  name: sample
  ownerReferences: [{apiVersion: v1, kind: Namespace, name: sample, uid: "1", controller: false}]
spec:
  terminationGracePeriodSeconds: 0
  hostAliases: [{ip: 10.0.0.1, hostnames: [a]}]
  securityContext: {supplementalGroups: [0, 70000]}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]
  containers:
    - name: web
      image: web
      args: ["", x]
      env: [{name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
      ports: [{containerPort: 80}]
      resources: {limits: {cpu: 500m, memory: 1.5Gi}}
      readinessProbe: {httpGet: {port: http}}
      livenessProbe: {tcpSocket: {port: 80}}
  volumes:
    - {name: a, emptyDir: {}}
    - {name: b, configMap: {name: sample}}
    - {name: c, projected: {sources: []}}
    - name: d
      ephemeral:
        volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
status:
  podIPs: [{ip: 10.0.0.2}]
  conditions: [{type: Ready, status: "False", lastTransitionTime: "1969-07-20T20:17:40Z"}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: sample}
template: {spec: {containers: [{name: web, image: web}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: sample}
spec: {replicas: 0, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web}]}}}
---
apiVersion: v1
kind: Service
metadata: {name: sample}
spec: {ports: [{name: a, port: 80}, {name: b, port: 81, targetPort: web}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: sample}
subsets: [{addresses: [{ip: 10.0.0.2}], ports: [{port: 80}]}]
---
apiVersion: v1
kind: Event
metadata: {name: sample}
involvedObject: {kind: Pod, namespace: default, name: sample}
firstTimestamp: "2024-02-29T23:59:59Z"
---
apiVersion: v1
kind: LimitRange
metadata: {name: sample}
spec: {limits: []}
---
apiVersion: v1
kind: Node
metadata: {name: sample}
spec: {taints: [{key: a, effect: NoExecute, timeAdded: "2024-01-01T00:00:00Z"}]}
status: {capacity: {pods: "110"}, images: [{sizeBytes: 5000000000}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: sample}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: sample}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: sample}
spec: {hard: {count/widgets.example.com: "0"}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: sample}
imagePullSecrets: [{name: sample}]
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: sample}
revision: 0
data: {z: [1.5, null, "<&> x"], a: {}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sample}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sample}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: sample}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: sample}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: sample}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sample}
  maxReplicas: 3
  behavior: {scaleUp: {stabilizationWindowSeconds: 0}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: sample}
spec:
  schedule: "* * * * *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: web, image: web}]}}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: sample}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: web, image: web}]}}}
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: sample}
spec:
  signerName: example.com/signer
  usages: [client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHT01FSUNBUUF3RHpFTk1Bc0dBMVVFQXd3RWRHVnpkREFxTUFVR0F5dGxjQU1oQU1Nc1hTWFVOaUpFYkJNTAoyNnRWaWNHQ1M4ZVBFdDRKOXNYSHZTanVIaGFwb0FBd0JRWURLMlZ3QTBFQUhWVC8remV1czl0LzlyWllGSzUvCmIvb1JZV2x1VjBtSk1Wb1d6OWRRanpya1QyMFRzNFhpOGpVRnZ5STlCb25PbGZYZDlQWDZvTkJ6M0tOb0hTRE8KQmc9PQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
---
apiVersion: certificates.k8s.io/v1
kind: ClusterTrustBundle
metadata: {name: sample}
spec:
  trustBundle: |
    -----BEGIN CERTIFICATE-----
    MIIBNDCB56ADAgECAhQ5WbOf1XS347MS+a3GowolQDVcgzAFBgMrZXAwDzENMAsG
    A1UEAwwEdGVzdDAgFw0yNjEyMjYwOTE3MjJaGA8yMTI2MTIwMjA5MTcyMlowDzEN
    MAsGA1UEAwwEdGVzdDAqMAUGAytlcAMhAGMMpY5M75AFANvZrwBuJRPMmpObh4YP
    6FurnznnL8OBo1MwUTAdBgNVHQ4EFgQUJyFxOSdk5PKfq4J1UoEu+jlAE7kwHwYD
    VR0jBBgwFoAUJyFxOSdk5PKfq4J1UoEu+jlAE7kwDwYDVR0TAQH/BAUwAwEB/zAF
    BgMrZXADQQB5IkyoE53jhf3ecR/8Bb6Vr8QCdX+Bwv8Nre8EeaC+6JksyogiRGHW
    4+iC02dQLyX39yiAeSMcKlylrq2rYT4H
    -----END CERTIFICATE-----
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: sample}
spec: {holderIdentity: "", renewTime: "2024-01-01T00:00:00.001200Z", acquireTime: "9999-12-31T23:59:59.000000Z"}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: sample}
addressType: IPv4
endpoints: []
ports: []
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: sample}
spec: {priorityLevelConfiguration: {name: sample}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: sample}
spec: {type: Limited, limited: {limitResponse: {type: Reject}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: sample}
spec:
  rules: [{host: a.example.com}, {http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: sample}
spec: {controller: example.com/ingress}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: sample}
spec: {podSelector: {}, ingress: [{}, {from: [{namespaceSelector: {}}], ports: [{port: 80}]}]}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: sample}
spec: {cidrs: [10.9.0.0/24]}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 10.9.0.9}
spec: {parentRef: {group: example.com, resource: widgets, name: sample}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sample}
handler: runc
overhead: {podFixed: {cpu: 1m}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sample}
spec: {minAvailable: 0, selector: {}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sample}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sample}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sample}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sample}
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sample}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sample}
subjects: [{kind: User, name: someone}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: sample}
spec: {config: [{opaque: {driver: example.com, parameters: {b: 1, a: "<"}}}]}
---
apiVersion: resource.k8s.io/v1
kind: DeviceTaintRule
metadata: {name: sample}
spec: {taint: {key: example.com/a, effect: NoSchedule}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: sample}
spec: {devices: {requests: []}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: sample}
spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: sample}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: sample}
spec:
  driver: example.com
  allNodes: true
  pool: {name: a, generation: 0, resourceSliceCount: 1}
  devices: [{name: a, attributes: {fast: {bool: false}}, capacity: {memory: {value: 1Gi}}}]
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: sample}
value: -5
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: sample}
spec: {tokenRequests: [{audience: ""}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: sample}
spec: {drivers: [{name: sample, nodeID: a}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: sample}
storageClassName: sample
capacity: 1Ti
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: sample}
provisioner: example.com/disk
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: sample}
spec: {attacher: sample, nodeName: sample, source: {persistentVolumeName: sample}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: sample}
driverName: sample
parameters: {a: b}
---
apiVersion: storagemigration.k8s.io/v1
kind: StorageVersionMigration
metadata: {name: sample}
spec: {resource: {group: "", resource: secrets}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: sample}
webhooks:
  - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: sample}
webhooks:
  - name: a.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {url: "https://127.0.0.1:1"}
    rules: [{operations: [CREATE], apiGroups: [none.example.com], apiVersions: [v1], resources: [none]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sample}
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [none.example.com], apiVersions: [v1], resources: [none]}]
  validations: [{expression: "1 < 2 && true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: sample}
spec: {policyName: sample, validationActions: [Audit]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: sample}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [none.example.com], apiVersions: [v1], resources: [none]}]
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/a'}]"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: sample}
spec: {policyName: sample}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: samples.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Sample, plural: samples}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            ratio: {type: number, minimum: 0, maximum: 1.0e+22, multipleOf: 0.25, default: 0.5}
            tags: {type: array, items: {type: string, enum: ["<a>", b]}}
            open: {type: object, additionalProperties: true}
            sizes: {type: object, additionalProperties: {type: integer}, example: {b: 1, a: 2}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.local.example.com}
spec: {group: local.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1}
