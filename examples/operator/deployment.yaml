# The operator itself. `operator crd` and `operator rights` print the rest of what it needs.
apiVersion: v1
kind: Namespace
metadata: {name: app-operator}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: app-operator, name: app-operator}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: app-operator, name: app-operator}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: app-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app-operator}
    spec:
      serviceAccountName: app-operator
      containers:
        - name: operator
          image: app-operator:0.1.0 # Put your own image here.
          args: [run, "--listen=0.0.0.0:8080"]
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
