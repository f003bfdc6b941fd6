version: 1
hosts:
  steady:
    vm:
      drives:
        # The rates are far below what a loaded emulator can do, so the throttle alone sets them.
        - size_mib: 16
          throttle_iops: 100
          throttle_burst_seconds: 2
          limits: &limits
            steady.stock.random_4k.write.iops: {min: 10}
        - {size_mib: 16, throttle_iops: 200, throttle_swing_seconds: 2, limits: *limits}
