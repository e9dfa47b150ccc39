apiVersion: v1
kind: ConfigMap
metadata:
  name: alerts
data:
  alerts.yaml: |
    groups:
      - name: shop
        rules:
          - alert: WebIsDown
            expr: up{${SELECTOR}} == 0
