{{/* Short enough for a suffix, and for the hash that a StatefulSet adds to its pods' labels. */}}
{{- define "ci-bot.name" -}}
{{ .Release.Name | trunc 44 | trimSuffix "-" }}
{{- end }}

{{- define "ci-bot.labels" -}}
app.kubernetes.io/name: ci-bot, app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ci-bot.settings" -}}
{{- $settings := deepCopy .Values.settings }}
{{- if and .Values.ingress.enabled (not $settings.public_url) }}
{{- $_ := set $settings "public_url" (print "https://" .Values.ingress.host) }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{/* What every pod has. */}}
{{- define "ci-bot.pod" -}}
# A Service called ci-bot would otherwise set CI_BOT_PORT to a URL.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. */}}
{{- define "ci-bot.container" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What the receiver's and the worker's containers share. It ends within volumeMounts. */}}
{{- define "ci-bot.service" -}}
{{ include "ci-bot.container" . }}
envFrom:
  - secretRef: {name: {{ .Values.existingSecret | quote }}}
env:
  - {name: CI_BOT_CONFIG, value: /etc/ci-bot/app.yaml}
  {{- if .Values.valkey.enabled }}
  - name: VALKEY_PASSWORD
    valueFrom:
      secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: VALKEY_PASSWORD}
  - name: CI_BOT_REDIS_URL
    value: redis://:$(VALKEY_PASSWORD)@{{ include "ci-bot.name" . }}-valkey:6379/0
  {{- end }}
volumeMounts:
  - {name: settings, mountPath: /etc/ci-bot, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- range .Values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
