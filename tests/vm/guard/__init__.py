"""The guard, the locks and recovery, on real devices in the guest."""
