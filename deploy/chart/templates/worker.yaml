{{- $name := include "ci-bot.name" . }}
{{- $labels := include "ci-bot.labels" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-worker
spec:
  {{- if not .Values.worker.autoscaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  selector:
    matchLabels: { {{- $labels }}, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: { {{- $labels }}, app.kubernetes.io/component: worker}
      annotations:
        checksum/settings: {{ include "ci-bot.settings" . | sha256sum | quote }}
    spec:
      {{- include "ci-bot.pod" . | nindent 6 }}
      automountServiceAccountToken: {{ not (empty .Values.worker.serviceAccountName) }}
      {{- with .Values.worker.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      # A running job finishes first.
      terminationGracePeriodSeconds: {{ add (.Values.settings.job_timeout | default 600) 30 }}
      containers:
        # It has no probe: it serves nothing, kills a job that hangs, and exits if it cannot go on.
        - name: worker
          args: [ci-bot, worker]
          {{- include "ci-bot.service" . | nindent 10 }}
            - {name: cache, mountPath: /var/cache/ci-bot}
          resources: {{ toJson .Values.worker.resources }}
      volumes:
        - {name: settings, configMap: {name: {{ quote $name }}}}
        - {name: cache, emptyDir: {sizeLimit: {{ .Values.worker.cacheSize }}}}
        - {name: tmp, emptyDir: {sizeLimit: 4Gi}}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if .Values.worker.autoscaling.enabled }}
{{- if not .Values.valkey.enabled }}
{{- fail "worker.autoscaling watches the chart's own Valkey, so it needs valkey.enabled" }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-worker
spec:
  scaleTargetRef: {name: {{ $name }}-worker}
  # Workers also run the retries, the sweeps and polling, so one must stay.
  minReplicaCount: 1
  maxReplicaCount: {{ .Values.worker.autoscaling.maxReplicas }}
  triggers:
    - type: redis
      metadata:
        address: {{ $name }}-valkey.{{ .Release.Namespace }}.svc:6379
        passwordFromEnv: VALKEY_PASSWORD
        listName: rq:queue:ci-bot
        listLength: "3"
{{- end }}
