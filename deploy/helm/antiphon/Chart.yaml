apiVersion: v2
name: antiphon
description: A realtime voice API that speaks the GPT-Live protocol. One release serves one region.
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep action of preStop.
kubeVersion: ">=1.30.0-0"
