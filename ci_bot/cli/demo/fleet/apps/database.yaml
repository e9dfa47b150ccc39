apiVersion: platform.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  engine: postgres
