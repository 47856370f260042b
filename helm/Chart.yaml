apiVersion: v2
name: suremark
description: Scores students' drawings and explanations over gRPC, on KubeRay
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0" # for gRPC probes
