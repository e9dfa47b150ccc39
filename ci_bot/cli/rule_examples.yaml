# Written by `make format`.
account-lacks-rights:
  case: rbac-tenant-chart-has-cluster-object
  diff: |
    # media/fileshare.yaml
    -apiVersion: helm.toolkit.fluxcd.io/v2
    -kind: HelmRelease
    -metadata:
    -  name: fileshare
    -  namespace: media
    -spec:
    -  interval: 10m
    -  chart:
    -    spec:
    -      chart: ./charts/fileshare
    -      sourceRef:
    -        kind: GitRepository
    -        name: flux-system
    -        namespace: flux-system
    -  serviceAccountName: deployer
  is_mended: false
admission-denied:
  case: policy-from-a-chart
  diff: |
    # apps/web.yaml
       namespace: shop
     spec:
    -  replicas: 9
    +  replicas: 2
       selector:
         matchLabels:
  is_mended: true
api-not-served:
  case: kubernetes-version-raised
  diff: |
    # .ci-bot.yaml
    -kubernetes_version: "1.32"
    +kubernetes_version: "1.31"
  is_mended: true
apiserver-warning:
  case: helm-memory-in-thousandths
  diff: |
    # apps/release.yaml
         resources:
           limits:
    -        memory: 512m
    +        memory: 256Mi
  is_mended: true
bad-variable-name:
  case: subst-unused-key-is-not-a-variable-name
  diff: |
    # clusters/prod/vars.yaml
     data:
       CLUSTER: prod
    -  ca.crt: not-a-real-certificate
  is_mended: true
broken-reference:
  case: ref-generated-name-in-helm-values
  diff: |
    # apps/kustomization.yaml
         namespace: web
         literals: [MODE=live]
    +generatorOptions:
    +  disableNameSuffixHash: true
  is_mended: true
broken-tag-filter:
  case: auto-extract-names-no-group
  diff: |
    # apps/policy.yaml
         name: cart
       filterTags:
    -    pattern: '^main-[a-f0-9]+-(?P<stamp>[0-9]+)$'
    +    pattern: '^main-[a-f0-9]+-(?P<built>[0-9]+)$'
         extract: $built
       policy:
  is_mended: true
ciphertext-applied:
  case: sops-configmap-generator-is-not-decrypted
  diff: |
    # apps/values.yaml
    -            j9nQQaX+NcTWpLOaFp1a0y2W9JB5IronaJlp9xmcUSwT7M6teP1ONA==
    -            -----END AGE ENCRYPTED FILE-----
    -          recipient: age1y84pr9uudrvmxg27a40tqgqh22csmamqam38cyrfxkyg2etd058srr08p5
    -    lastmodified: "2026-12-26T08:40:36Z"
    -    mac: ENC[AES256_GCM,data:Onw2VxeS/UXiKZIIqar6RxzthOtkSi2aFtOSZMvNKkWYg2cC/tnjgmyHh7hPaeEet/D7uh…
    -    unencrypted_suffix: _unencrypted
    -    version: 3.13.1
  is_mended: false
claimed-twice:
  case: clash-two-services-one-address
  diff: |
    # apps/dragons.yaml
    -kind: Service
    -metadata:
    -  name: dragons
    -  namespace: games
    -  annotations:
    -    lbipam.cilium.io/ips: 192.0.2.26
    -spec:
    -  type: LoadBalancer
    -  selector:
    -    app: dragons
    -  ports:
  is_mended: false
cluster-leaves-branch:
  case: root-source-moves-to-a-tag
  diff: |
    # clusters/prod/flux-system/gotk-sync.yaml
    +  name: flux-system
    +  namespace: flux-system
     spec:
       interval: 1m
       url: https://git.example.com/team/fleet.git
    -  ref: {tag: v1.0.0}
    +  ref:
    +    branch: main
     ---
     apiVersion: kustomize.toolkit.fluxcd.io/v1
     kind: Kustomization
  is_mended: true
container-cannot-start:
  case: pod-root-user-under-run-as-non-root
  diff: |
    # charts/bucket/Chart.yaml
     apiVersion: v2
     name: bucket
    -version: 1.1.0
    +version: 1.0.0
    # charts/bucket/templates/deployment.yaml
             runAsNonRoot: true
             runAsUser: 1000
    -      initContainers:
    -        - name: own-files
    -          image: registry.example.com/tools:1.0.0
    -          securityContext:
    -            runAsUser: 0
           containers:
             - name: main
  is_mended: true
crd-never-arrives:
  case: order-constraint-beside-its-template
  diff: |
    # apps/constraint.yaml
    -apiVersion: constraints.gatekeeper.sh/v1beta1
    -kind: NeedsOwner
    -metadata:
    -  name: claims
    -spec:
    -  match:
    -    kinds:
  is_mended: false
crd-version-dropped:
  case: crd-chart-drops-former-storage-version
  diff: |
    # charts/relay/Chart.yaml
     apiVersion: v2
     name: relay
    -version: 3.0.0
    +version: 2.0.0
    # charts/relay/templates/crd.yaml
         plural: channels
       versions:
    +    - name: v1beta1
    +      served: true
    +      storage: false
    +      schema:
    +        openAPIV3Schema:
    +          type: object
    +          x-kubernetes-preserve-unknown-fields: true
         - name: v1
           served: true
  is_mended: true
cross-namespace-ref:
  case: helm-source-in-another-namespace-under-lockdown
  diff: |
    # apps/release.yaml
    -apiVersion: helm.toolkit.fluxcd.io/v2
    -kind: HelmRelease
    -metadata:
    -  name: web
    -  namespace: default
    -spec:
    -  interval: 10m
    -  chart:
    -    spec:
    -      chart: ./charts/web
    -      reconcileStrategy: Revision
    -      sourceRef:
    -        kind: GitRepository
    -        name: flux-system
    -        namespace: flux-system
  is_mended: false
cuts-off-cluster:
  case: root-source-deleted
  diff: |
    # clusters/prod/flux-system/gotk-sync.yaml
    +apiVersion: source.toolkit.fluxcd.io/v1
    +kind: GitRepository
    +metadata:
    +  name: flux-system
    +  namespace: flux-system
    +spec:
    +  interval: 1m
    +  ref:
    +    branch: main
    +  url: https://git.example.com/team/fleet.git
    +---
     apiVersion: kustomize.toolkit.fluxcd.io/v1
     kind: Kustomization
  is_mended: true
deadlock:
  case: order-root-gains-decryption-with-first-secret
  diff: |
    # clusters/prod/flux-system/kustomization.yaml
    -  - target:
    -      kind: Kustomization
    -      name: flux-system
    -    patch: |
    -      - op: add
    -        path: /spec/decryption
    -        value:
    -          provider: sops
    -          secretRef:
    -            name: sops-age
    +- gotk-sync.yaml
  is_mended: true
deleted-while-used:
  case: namespace-deleted-composed
  diff: |
    # infra/team.yaml
    +apiVersion: v1
    +kind: Namespace
    +metadata:
    +  name: team-${ENV}
  is_mended: true
deletion-may-hang:
  case: prune-operator-with-its-objects
  diff: |
    # apps/namespace.yaml
    +apiVersion: v1
    +kind: Namespace
    +metadata:
    +  name: shop
    # apps/release.yaml
    +apiVersion: helm.toolkit.fluxcd.io/v2
    +kind: HelmRelease
    +metadata:
    +  name: web
    +  namespace: shop
    +spec:
    +  interval: 10m
    +  chart:
    +    spec:
    +      chart: ./charts/web
    +      sourceRef:
    +        kind: GitRepository
    +        name: flux-system
    +        namespace: flux-system
  is_mended: true
dependency-cycle:
  case: depends-cycle
  diff: |
    # clusters/prod/infra.yaml
         kind: GitRepository
         name: flux-system
    -  dependsOn:
    -    - name: apps
  is_mended: true
dependency-missing:
  case: secret-value-in-depends-on
  diff: |
    # teams/web.yaml
         kind: GitRepository
         name: flux-system
    -  dependsOn:
    -    - name: database-${ACCOUNT}
  is_mended: true
duplicate-key:
  case: file-duplicate-key-in-second-document
  diff: |
    # apps/api.yaml
                 - name: MODE
                   value: live
    -          env:
    -            - name: REGION
    -              value: north
  is_mended: true
external-secret-key:
  case: ref-external-secret-key-twice
  diff: |
    # apps/secret.yaml
    -apiVersion: external-secrets.io/v1
    -kind: ExternalSecret
    -metadata:
    -  name: web-config-files
    -  namespace: default
    -spec:
    -  secretStoreRef: {kind: ClusterSecretStore, name: vault-main}
    -  target:
    -    name: web-config-files
    -    template:
    -      data:
    -        login: "{{ .user }}:{{ .password }}"
    -  data:
    -    - secretKey: user
    -      remoteRef: {key: web-user}
    -    - secretKey: user
    -      remoteRef: {key: web-password}
  is_mended: false
fails-when-recreated:
  case: crd-limit-tightened
  diff: |
    # crds/app.yaml
                     replicas:
                       type: integer
    -                  maximum: 5
    +                  maximum: 20
  is_mended: true
file-not-found:
  case: spoke-kustomizations-of-one-name
  diff: |
    # apps/west/kustomization.yaml
     resources:
       - settings.yaml
    -  - gone.yaml
  is_mended: true
health-check-names-nothing:
  case: health-check-loses-its-namespace
  diff: |
    # clusters/edge/apps.yaml
           kind: Deployment
           name: web
    +      namespace: default
  is_mended: true
health-check-target-deleted:
  case: health-check-names-a-renamed-object
  diff: |
    # infra/web.yaml
     kind: Deployment
     metadata:
    -  name: gateway
    +  name: web
       namespace: default
     spec:
  is_mended: true
helm-record-too-large:
  case: helm-release-record-too-large
  diff: |
    # apps/release.yaml
             name: flux-system
             namespace: flux-system
    -  values:
    -    dashboards: true
  is_mended: true
helm-template-fails:
  case: generator-values-file-breaks-chart
  diff: |
    # envs/prod.yaml
    -greting: hi
    +greeting: hi
  is_mended: true
helm-value-stranded:
  case: helm-bump-strands-a-value
  diff: |
    # charts/web/Chart.yaml
     apiVersion: v2
     name: web
    -version: 2.0.0
    +version: 1.0.0
    # charts/web/templates/config.yaml
       name: web
     data:
    -  mode: {{ .Values.routing }}
    +  mode: {{ .Values.transport }}
    # charts/web/values.yaml
    -routing: overlay
    +transport: overlay
  is_mended: true
helm-value-unused:
  case: helm-typo-in-library-chart-value
  diff: |
    # apps/release.yaml
             name: flux-system
             namespace: flux-system
    -  values:
    -    podDefault:
    -      priority: high
  is_mended: true
helm-values-from:
  case: helm-valuesfrom-gets-hash-suffix
  diff: |
    # apps/kustomization.yaml
     resources:
       - release.yaml
    -configMapGenerator:
    -  - name: web-values
    -    namespace: shop
    -    files:
    -      - values.yaml
    +  - web-values.yaml
    # apps/values.yaml
    -greeting: hi
    # apps/web-values.yaml
    +apiVersion: v1
    +kind: ConfigMap
    +metadata:
    +  name: web-values
    +  namespace: shop
    +data:
    +  values.yaml: |
    +    greeting: hi
  is_mended: true
helm-values-schema:
  case: helm-values-schema
  diff: |
    # apps/release.yaml
       values:
         budget:
    -      minAvailable: 50%
    +      minAvailable: 2
  is_mended: true
image-tag-retyped:
  case: image-tag-loses-its-zero
  diff: |
    # apps/scaler.yaml
       values:
         image:
    -      tag: 1.20
    +      tag: 1.19
  is_mended: true
immutable-field:
  case: apply-job-immutable
  diff: |
    # apps/job.yaml
           containers:
             - name: main
    -          image: registry.example.com/shop:1.1.0
    +          image: registry.example.com/shop:1.0.0
  is_mended: true
ingress-refused:
  case: clash-two-ingresses-one-host
  diff: |
    # apps/alarms.yaml
    -  name: alarms
    -  namespace: chat
    -spec:
    -  ingressClassName: nginx
    -  rules:
    -    - host: chat.example.com
    -      http:
    -        paths:
    -          - path: /
    -            pathType: Prefix
    -            backend:
  is_mended: false
invalid-base64:
  case: secret-data-not-base64
  diff: |
    # apps/token.yaml
    -apiVersion: v1
    -kind: Secret
    -metadata:
    -  name: vault-token
    -  namespace: shop
    -data:
    -  vault-token: fake.not-a-real-token-0001
  is_mended: false
invalid-expression:
  case: ready-expression-does-not-parse
  diff: |
    # clusters/prod/apps.yaml
         kind: GitRepository
         name: flux-system
    -  dependsOn:
    -    - name: flux-system
    -      readyExpr: dep.metadata.generation = dep.status.observedGeneration
  is_mended: true
invalid-image:
  case: image-tag-of-digits-becomes-exponent
  diff: |
    # apps/scaler.yaml
       values:
         image:
    -      tag: 73019452
    +      tag: 7f3c1ab2
  is_mended: true
invalid-promql:
  case: prom-expression-refused-by-webhook
  diff: |
    # apps/rule.yaml
    -apiVersion: monitoring.coreos.com/v1
    -kind: PrometheusRule
    -metadata:
    -  name: queue
    -  namespace: shop
    -spec:
    -  groups:
    -    - name: queue
    -      rules:
    -        - alert: QueueGrows
    -          expr: increase((queue_in_total + queue_retry_total)[5m]) > 0
    -          annotations:
    -            summary: The queue grows.
  is_mended: false
invalid-value:
  case: schema-pattern-enum-required-type
  diff: |
    # apps/provider.yaml
    -metadata:
    -  name: chat
    -  namespace: shop
    -spec:
    -  channel: deploys
    -  type: Slack
  is_mended: false
invalid-yaml:
  case: file-tab-indentation
  diff: "# apps/settings.yaml\n data:\n   burst: high\n-\trate: low\n"
  is_mended: true
key-not-a-string:
  case: file-integer-key
  diff: |
    # apps/tcp.yaml
     data:
       "5432": default/database:5432
    -  6379: default/cache:6379
  is_mended: true
labels-lost:
  case: subst-label-becomes-number
  diff: |
    # apps/namespace.yaml
       labels:
         pod-security.kubernetes.io/enforce: restricted
    -    release: "${RELEASE}"
  is_mended: true
missing-field:
  case: schema-image-policy-loses-its-policy
  diff: |
    # apps/images.yaml
       imageRepositoryRef:
         name: web
    +  policy:
    +    semver:
    +      range: 1.x
  is_mended: true
namespace-not-in-git:
  case: target-namespace-misspelt
  diff: |
    # apps/web.yaml
    -apiVersion: helm.toolkit.fluxcd.io/v2
    -kind: HelmRelease
    -metadata:
    -  name: web
    -  namespace: shop
    -spec:
    -  interval: 10m
    -  chart:
    -    spec:
    -      chart: ./charts/web
    -      reconcileStrategy: Revision
    -      sourceRef:
    -        kind: GitRepository
    -        name: flux-system
    -        namespace: flux-system
    -  targetNamespace: shpo
  is_mended: false
namespace-not-specified:
  case: schema-namespace-missing
  diff: |
    # clusters/prod/config.yaml
    -apiVersion: kustomize.toolkit.fluxcd.io/v1
    -kind: Kustomization
    -metadata:
    -  name: config
    -  namespace: flux-system
    -spec:
    -  interval: 10m
    -  path: ./config
    -  prune: true
    -  sourceRef:
    -    kind: GitRepository
    -    name: flux-system
    # config/cluster-config.yaml
    -apiVersion: v1
    -kind: ConfigMap
    -metadata:
    -  name: cluster-config
    -data:
    -  region: north
  is_mended: false
object-dropped:
  case: api-version-is-null
  diff: |
    # apps/settings.yaml
    -apiVersion: null
    +apiVersion: v1
     kind: ConfigMap
     metadata: {name: settings, namespace: default}
  is_mended: true
patch-matches-nothing:
  case: patch-target-version-holds-the-group
  diff: |
    # clusters/prod/apps.yaml
         kind: GitRepository
         name: flux-system
    -  patches:
    -    - target:
    -        kind: Deployment
    -        name: web
    -        version: apps/v1
    -      patch: |
    -        - op: add
    -          path: /spec/replicas
    -          value: 3
  is_mended: true
patch-target-not-found:
  case: build-spec-patch-loses-its-target
  diff: |
    # apps/web.yaml
     kind: Deployment
     metadata:
    -  name: shop
    +  name: storefront
       namespace: default
     spec:
       selector:
         matchLabels:
    -      app: shop
    +      app: storefront
       template:
         metadata:
           labels:
    -        app: shop
    +        app: storefront
         spec:
           containers:
    -        - name: shop
    +        - name: storefront
               image: registry.example.com/app:1.0.0
  is_mended: true
path-not-found:
  case: settings-add-a-broken-cluster
  diff: |
    # .ci-bot.yaml
     clusters:
       prod: {path: envs/prod}
    -  edge: {path: envs/edge}
    # envs/edge/apps.yaml
    -apiVersion: kustomize.toolkit.fluxcd.io/v1
    -kind: Kustomization
    -metadata:
    -  name: apps
    -  namespace: flux-system
    -spec:
    -  interval: 10m
    -  path: ./appz
    -  prune: true
    -  sourceRef:
    -    kind: GitRepository
    -    name: flux-system
  is_mended: true
plaintext-secret:
  case: secret-plaintext-added
  diff: |
    # apps/db.yaml
    -apiVersion: v1
    -kind: Secret
    -metadata:
    -  name: db-login
    -  namespace: shop
    -stringData:
    -  password: fake-db-password-0004
    -data:
    -  token: ZmFrZS1kYi10b2tlbi0wMDA1
    # apps/kustomization.yaml
     resources:
       - settings.yaml
    -  - db.yaml
    -secretGenerator:
    -  - name: mail-login
    -    namespace: shop
    -    literals:
    -      - password=fake-mail-password-0002
    -    envs:
    -      - mail.env
    # apps/mail.env
    -API_KEY=fake-mail-api-key-0003
  is_mended: true
pod-refused:
  case: admit-quota-needs-requests
  diff: |
    # apps/desk.yaml
             namespace: flux-system
       values:
    -    cache: true
    +    cache: false
  is_mended: true
privileged-container:
  case: policy-privileged-container
  diff: |
    # clusters/prod/agent.yaml
    -apiVersion: v1
    -kind: Pod
    -metadata: {name: agent, namespace: default}
    -spec:
    -  containers:
    -    - name: agent
    -      image: registry.example.com/agent:1.0.0
    -      securityContext: {privileged: true}
  is_mended: false
prunes-data:
  case: spoke-claim-pruned-while-sibling-keeps-it
  diff: |
    # spokes/east/kustomization.yaml
     resources:
       - ../../base/app
    +  - ../../base/storage
  is_mended: true
quota-exceeded:
  case: admit-quota-lowered-below-the-workloads
  diff: |
    # apps/quota.yaml
     spec:
       hard:
    -    requests.cpu: 500m
    +    requests.cpu: 3000m
  is_mended: true
rejected-by-apiserver:
  case: apply-cel-rule
  diff: |
    # apps/pool.yaml
       namespace: shop
     spec:
    -  min: 6
    +  min: 2
       max: 4
  is_mended: true
remote-base-fails:
  case: build-private-remote-base
  diff: |
    # apps/kustomization.yaml
     resources:
       - settings.yaml
    -  - https://gitlab.corp.invalid/platform/library.git//base?ref=v1.4.0
  is_mended: true
removed-template-field:
  case: auto-template-uses-removed-field
  diff: |
    # clusters/prod/images.yaml
             name: robot
             email: robot@example.com
    -      messageTemplate: 'Update {{ range .Updated.Images }}{{ . }} {{ end }}'
    +      messageTemplate: 'Update images'
       update:
         path: ./apps
  is_mended: true
resource-set-fails:
  case: resource-set-uses-a-helm-only-function
  diff: |
    # apps/set.yaml
           namespace: default
         data:
    -      owner: << required "no team" inputs.team >>
    +      owner: << inputs.team >>
  is_mended: true
role-grants-everything:
  case: harm-policy-and-rights
  diff: |
    # clusters/prod/deny.yaml
    +apiVersion: networking.k8s.io/v1
    +kind: NetworkPolicy
    +metadata: {name: deny, namespace: default}
    +spec: {podSelector: {}, policyTypes: [Ingress]}
    # clusters/prod/rights.yaml
    -apiVersion: rbac.authorization.k8s.io/v1
    -kind: ClusterRole
    -metadata: {name: shop}
    -rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    ----
    -apiVersion: rbac.authorization.k8s.io/v1
    -kind: ClusterRoleBinding
    -metadata: {name: shop}
    -roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop}
    -subjects: [{kind: ServiceAccount, name: default, namespace: default}]
  is_mended: true
root-source-changes:
  case: root-source-url-changes
  diff: |
    # clusters/prod/flux-system/gotk-sync.yaml
     spec:
       interval: 1m
    +  url: https://git.example.com/team/fleet.git
       ref:
         branch: main
    -  url: https://git.example.com/team/fleeet.git
     ---
     apiVersion: kustomize.toolkit.fluxcd.io/v1
  is_mended: true
route-not-attached:
  case: route-listener-is-misspelt
  diff: |
    # apps/route.yaml
    -apiVersion: gateway.networking.k8s.io/v1
    -kind: HTTPRoute
    -metadata:
    -  name: shop
    -  namespace: default
    -spec:
    -  parentRefs:
    -    - {name: public, sectionName: ttp-shop}
    -  rules:
    -    - backendRefs:
    -        - {name: web, port: 8080}
  is_mended: false
selects-nothing:
  case: alert-watches-only-its-own-namespace
  diff: |
    # clusters/prod/alerts.yaml
         - kind: Kustomization
           name: '*'
    -    - kind: HelmRelease
    -      name: '*'
  is_mended: true
sops-cannot-decrypt:
  case: sops-plain-key-under-a-go-regex
  diff: |
    # apps/login.yaml
         namespace: default
     stringData:
    -    user: someone
         password: ENC[AES256_GCM,data:3hSg9MS6bQ==,iv:IEl2g7Qbco1mbNQG/zhWnEIOIe+jsCDv24+YmZG/4x8=,tag:…
     sops:
  is_mended: true
sops-not-decrypted:
  case: secret-sops-without-decryption
  diff: |
    # clusters/prod/basic-auth.yaml
    -apiVersion: v1
    -kind: Secret
    -metadata:
    -  name: basic-auth
    -  namespace: shop
    -data:
    -  password: ENC[AES256_GCM,data:ZmFrZS1jaXBoZXI=,iv:ZmFrZS1pdi1mYWtlLWl2LWZha2UtaXYtZmFrZS1pdi0=,ta…
    -sops:
    -  age:
    -    - recipient: age1fakefakefakefakefakefakefakefakefakefakefakefakefakefakefa
    -      enc: |
    -        -----BEGIN AGE ENCRYPTED FILE-----
    -        ZmFrZQ==
    -        -----END AGE ENCRYPTED FILE-----
    -  lastmodified: "2026-01-01T00:00:00Z"
    -  mac: ENC[AES256_GCM,data:ZmFrZS1tYWM=,iv:ZmFrZS1pdi1mYWtlLWl2LWZha2UtaXYtZmFrZS1pdi0=,tag:ZmFrZS1…
    -  encrypted_regex: ^(data|stringData)$
    -  version: 3.9.0
  is_mended: false
sops-other-recipient:
  case: sops-file-copied-from-other-cluster
  diff: |
    # secrets/prod/mail.yaml
    -            OW1GZVkwbithbTlVNHhKSWxLYnBVVGVGSG04CnR4MEpNSVk2ZVpPaFIwYmU0WFpi
    -            TTBGN1ptaTQvd0JVeHlLb0kvMXBtVWsKLS0tIDcwbnhPMmI3SW9hYnZmRG5yV1BY
    -            ak41MlMyTjNhWmFsN2h2NjltaUpTM2cKgIYl+62Wc3Vl/9yIakpEcTBN7RRRogpg
    -            BxmuIdKo3jqWCh6Mg9M9jzgyAUyZ3NfILmcQaKeZ5KpTCFha29HzIw==
    -            -----END AGE ENCRYPTED FILE-----
    -          recipient: age1mllz8hqcqfv3gy3v49txv5jzg9v8ck8tkymzgnl64evnhsr29q8sjlw4es
    -    encrypted_regex: ^(data|stringData)$
    -    lastmodified: "2026-12-26T09:03:48Z"
    -    mac: ENC[AES256_GCM,data:zX2RZeGUR9qEiFSi2fJjcmw01DO8BoB4+rWGDbfcSCyDwfhmzqJhKhi4pHTNsPP37nAD00…
    -    version: 3.13.1
  is_mended: false
source-fails:
  case: generator-fails-on-an-unused-artifact
  diff: |
    # docs/notes.yaml
    +apiVersion: v1
    +kind: ConfigMap
    +metadata:
    +  name: notes
    +  namespace: default
    +data:
    +  a: b
  is_mended: true
source-not-used:
  case: unused-source-bumped
  diff: |
    # clusters/prod/source.yaml
       url: oci://registry.example.com/charts/store-cluster
       ref:
    -    tag: 1.0.7
    +    tag: 1.0.3
  is_mended: true
substitution-breaks-yaml:
  case: subst-value-breaks-double-quoted-block
  diff: |
    # apps/alerts.yaml
     data:
       alerts.yaml: |
    -    groups:␣
    +    groups:
           - name: apps
             rules:
  is_mended: true
substitution-changes-type:
  case: subst-child-variable-becomes-null
  diff: |
    # apps/team.yaml
         substitute:
           REGION: ${REGION}
    -      LOGIN_URL: ${LOGIN_URL}
  is_mended: true
substitution-not-run:
  case: subst-default-needs-one-variable
  diff: |
    # apps/namespace.yaml
    -apiVersion: v1
    -kind: Namespace
    -metadata:
    -  name: ${FRONTEND_NAMESPACE:=frontend}
  is_mended: false
substitution-syntax:
  case: subst-shell-array-in-script
  diff: |
    # apps/backup.sh
    -#!/bin/bash
    -set -eu
    -FOLDERS=(/data /config)
    -tar czf /tmp/backup.tgz "${FOLDERS[@]}"
    -upload /tmp/backup.tgz "${BUCKET}"
    # apps/kustomization.yaml
     resources:
       - settings.yaml
    -configMapGenerator:
    -  - name: backup-script
    -    namespace: default
    -    files:
    -      - backup.sh
  is_mended: true
suspended:
  case: source-suspended
  diff: |
    # apps/settings.yaml
       namespace: default
     data:
    -  greeting: welcome
    +  greeting: hello
  is_mended: true
two-owners:
  case: target-namespace-renames-a-new-namespace
  diff: |
    # apps/namespace.yaml
    -apiVersion: v1
    -kind: Namespace
    -metadata:
    -  name: preview
  is_mended: false
undefined-variable:
  case: subst-undefined-variable-is-blanked
  diff: |
    # apps/collector.yaml
       config.yaml: |
         env: ${ENVIRONMENT}
    -    key: "${VENDOR_API_KEY}"
  is_mended: true
undefined-variable-strict:
  case: instance-follows-2-x
  diff: |
    # apps/settings.yaml
       namespace: default
     data:
    -  place: in-${REGION}-${ZONE}
    +  place: in-${REGION}
  is_mended: true
unknown-feature-gate:
  case: flux-feature-gate-misspelt
  diff: |
    # clusters/prod/flux-system/kustomization.yaml
       - gotk-components.yaml
       - gotk-sync.yaml
    -patches:
    -  - target:
    -      kind: Deployment
    -      name: kustomize-controller
    -    patch: |
    -      - op: add
    -        path: /spec/template/spec/containers/0/args/-
    -        value: --feature-gates=CancelHealthChecksOnNewRevision=true
  is_mended: true
unknown-field:
  case: crd-unknown-field
  diff: |
    # apps/base/app.yaml
       image: registry.example.com/reports:1.0.0
       postgresInstanceName: main-db
    -  replicaCount: 2
  is_mended: true
unknown-field-dropped:
  case: schema-unknown-field-builtin
  diff: |
    # apps/pvc.yaml
    -apiVersion: v1
    -kind: PersistentVolumeClaim
    -metadata:
    -  name: registry
    -  namespace: shop
    -spec:
    -  accessModes: [ReadWriteOnce]
    -  storageClassName: standard
    -  persistentVolumeReclaimPolicy: Retain
    -  resources:
    -    requests:
    -      storage: 10Gi
  is_mended: false
unprotected-move:
  case: prune-claim-moves-between-kustomizations
  diff: |
    # apps/pvc.yaml
    +apiVersion: v1
    +kind: PersistentVolumeClaim
    +metadata:
    +  name: uploads
    +  namespace: shop
    +spec:
    +  accessModes: [ReadWriteOnce]
    +  storageClassName: standard
    +  resources:
  is_mended: true
variable-source-missing:
  case: subst-from-source-renamed
  diff: |
    # clusters/prod/vars.yaml
     kind: ConfigMap
     metadata:
    -  name: cluster-settings
    +  name: cluster-vars
       namespace: flux-system
     data:
  is_mended: true
wrong-port:
  case: wire-target-port-name-is-gone
  diff: |
    # apps/board.yaml
               image: registry.example.com/board:1.0.0
               ports:
    -            - name: web
    +            - name: http
                   containerPort: 8080
  is_mended: true
wrong-type:
  case: values-file-named-by-variable
  diff: |
    # settings/live.yaml
    -replicas: two
    +replicas: 2
  is_mended: true
