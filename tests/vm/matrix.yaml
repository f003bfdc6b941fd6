# Two switches, each with a stand-in GPU and two drives.
version: 1
hosts:
  # Only the guest's CPUs limit these drives, and they all share those.
  sound:
    via: [stock]
    vm: {switches: true, gpus: 2, slub_debug: false, drives: [{}, {}, {}, {}]}
  # Low enough that a busy machine can still keep up.
  throttled:
    vm:
      switches: true
      gpus: 2
      slub_debug: false
      drives:
        - {throttle_mib_s: 8}
        - {throttle_mib_s: 2}
        - {throttle_mib_s: 8, throttle_group: 1}
        - {throttle_mib_s: 8, throttle_group: 1}
