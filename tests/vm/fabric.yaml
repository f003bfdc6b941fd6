# One drive at each distance from the stand-in GPU, behind an IOMMU.
version: 1
hosts:
  vm:
    vm:
      switches: true
      iommu: true
      drives: [{queues: 31}, {vectors: 8}, {multipath: true}, {namespaces: 2}]
