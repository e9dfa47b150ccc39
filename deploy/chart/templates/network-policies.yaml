{{- if .Values.networkPolicy.enabled }}
{{- $name := include "ci-bot.name" . }}
{{- $labels := include "ci-bot.labels" . }}
{{- range $part := list "web" "worker" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-{{ $part }}
spec:
  podSelector:
    matchLabels: { {{- $labels }}, app.kubernetes.io/component: {{ $part }}}
  policyTypes: [Ingress, Egress]
  {{- if eq $part "web" }}
  ingress:
    - ports: [{port: 8080}]
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if $.Values.valkey.enabled }}
    - to:
        - podSelector:
            matchLabels: { {{- $labels }}, app.kubernetes.io/component: valkey}
      ports: [{port: 6379}]
    {{- else }}
    - ports: [{port: {{ $.Values.networkPolicy.redisPort }}}]
    {{- end }}
    {{- if eq $part "worker" }}
    - ports:
        {{- range $.Values.networkPolicy.egressPorts }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.valkey.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-valkey
spec:
  podSelector:
    matchLabels: { {{- $labels }}, app.kubernetes.io/component: valkey}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { {{- $labels }}}
        {{- if .Values.worker.autoscaling.enabled }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.worker.autoscaling.kedaNamespace }}}
        {{- end }}
      ports: [{port: 6379}]
{{- end }}
{{- end }}
