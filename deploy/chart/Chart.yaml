apiVersion: v2
name: ci-bot
description: Tells you, before you merge, what Flux will do on each cluster and whether it will work
version: 0.2.0
appVersion: 0.2.0
