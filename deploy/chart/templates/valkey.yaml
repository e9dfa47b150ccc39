{{- if .Values.valkey.enabled }}
{{- $name := include "ci-bot.name" . }}
{{- $labels := include "ci-bot.labels" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-valkey
spec:
  serviceName: {{ $name }}-valkey
  selector:
    matchLabels: { {{- $labels }}, app.kubernetes.io/component: valkey}
  template:
    metadata:
      labels: { {{- $labels }}, app.kubernetes.io/component: valkey}
    spec:
      {{- include "ci-bot.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: valkey
          {{- include "ci-bot.container" . | nindent 10 }}
          # A webhook that was answered 202 is on disk.
          args: [valkey-server, --dir, /var/lib/ci-bot, --appendonly, "yes", --appendfsync, always,
                 --requirepass, $(REDISCLI_AUTH)]
          env:
            # Under the name that valkey-cli reads.
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: VALKEY_PASSWORD}
          ports:
            - {name: valkey, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: valkey}
          readinessProbe:
            exec:
              command: [valkey-cli, -e, ping]
            timeoutSeconds: 5
          resources: {{ toJson .Values.valkey.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/ci-bot}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.valkey.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.valkey.storage }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-valkey
spec:
  selector: { {{- $labels }}, app.kubernetes.io/component: valkey}
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}
{{- end }}
