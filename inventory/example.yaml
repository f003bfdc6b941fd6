# A small lab. Copy it, and replace the entries with what `tutti-qual discover` prints on each host.
version: 1

defaults: &lab
  gpus: [{index: 0, vendor: cuda}]
  gds_dir: /mnt/scratch

hosts:
  localhost:                       # no ssh and no vm: this machine
    targets:
      - {bdf: 0000:01:00.0, serial: 0012345678}   # not scratch, so only `safe` tests touch it

  rack1-h100:
    <<: *lab
    ssh: qual@rack1.example
    module:                        # Tutti's own build, in place of our module
      dir: /opt/tutti/build/module
      params: {io_queue_depth: 64}
    targets:
      - {bdf: 0000:08:00.0, serial: S64HNE0T512345, scratch: true}
      - {bdf: 10000:01:00.0, serial: S64HNE0T512346, scratch: false}
    waivers:
      safe/test_health.py::test_smart_raises_no_critical_warning:
        reason: a new fan is on order
        match: temperature is outside its thresholds
        serial: S64HNE0T512346
        until: 2027-06-30

  bench-mi300:
    <<: *lab
    ssh: ssh://qual@bench.example:2222
    disposable: true               # tests that may crash the kernel run here
    gpus: [{index: 0, vendor: hip}]
    targets:
      - bdf: 0000:e3:00.0
        serial: PHAX2345001L3P8CGN
        scratch: true

  old-kernel:
    vm:
      kernel: 5.10
      drives:
        - {block_size: 4096, size_mib: 1024}
