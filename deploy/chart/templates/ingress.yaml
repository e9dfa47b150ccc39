{{- $name := include "ci-bot.name" . }}
{{- with .Values.ingress }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ quote $name }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range list "/webhooks" "/reports" }}
          - path: {{ . }}
            pathType: Prefix
            backend:
              service: {name: {{ $name }}-web, port: {name: http}}
          {{- end }}
{{- end }}
{{- end }}
