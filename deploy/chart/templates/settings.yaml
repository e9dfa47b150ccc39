apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ci-bot.name" . | quote }}
data:
  app.yaml: |
    {{- include "ci-bot.settings" . | nindent 4 }}
