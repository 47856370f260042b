# For a cluster without GPUs. Keep each worker group on one kind of processor, so that all replicas use one precision.
scorers:
  drawing: {cpus: 4, gpus: 0}
  text: {cpus: 3, gpus: 0}
workerGroups:
  main: {gpus: 0, memory: 16Gi, tolerations: []}
