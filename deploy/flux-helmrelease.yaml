# Copy into a cluster's folder, and name the registry to which the chart was released.
apiVersion: v1
kind: Namespace
metadata:
  name: ci-bot
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: ci-bot
  namespace: ci-bot
spec:
  interval: 1h
  url: oci://registry.example.com/charts/ci-bot
  ref: {tag: 0.2.0}
  layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: ci-bot
  namespace: ci-bot
spec:
  interval: 1h
  # A worker finishes its job before it stops.
  timeout: 15m
  chartRef: {kind: OCIRepository, name: ci-bot}
  values:
    ingress: {enabled: true, host: ci-bot.example.com, tlsSecret: ci-bot-tls}
