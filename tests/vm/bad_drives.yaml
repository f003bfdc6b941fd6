version: 1
hosts:
  bad-drives:
    vm:
      drives:
        - limits: &limits {cpu.read.peak_bandwidth: {min: 40}}
        - {throttle_mib_s: 16, limits: *limits}
        - {fault: lost-writes}
