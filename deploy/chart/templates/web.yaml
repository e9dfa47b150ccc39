{{- $name := include "ci-bot.name" . }}
{{- $labels := include "ci-bot.labels" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-web
spec:
  replicas: {{ .Values.web.replicas }}
  selector:
    matchLabels: { {{- $labels }}, app.kubernetes.io/component: web}
  template:
    metadata:
      labels: { {{- $labels }}, app.kubernetes.io/component: web}
      annotations:
        checksum/settings: {{ include "ci-bot.settings" . | sha256sum | quote }}
    spec:
      {{- include "ci-bot.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: web
          args: [ci-bot, web]
          {{- include "ci-bot.service" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          resources: {{ toJson .Values.web.resources }}
      volumes:
        - {name: settings, configMap: {name: {{ quote $name }}}}
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-web
spec:
  selector: { {{- $labels }}, app.kubernetes.io/component: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { {{- $labels }}, app.kubernetes.io/component: web}
