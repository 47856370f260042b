apiVersion: v2
name: suremark
description: Scores students' drawings and explanations over gRPC, on KubeRay
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0" # for gRPC probes
