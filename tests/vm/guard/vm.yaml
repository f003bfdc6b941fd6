# Small drives make a checksum of every byte cheap, and vfio needs the IOMMU.
version: 1
hosts:
  guard:
    vm:
      iommu: true
      drives:
        - {size_mib: 32, queues: 8}
        - {size_mib: 32, queues: 8, multipath: true, namespaces: 2}
