"""The ways to a drive. A test of the drive is written once, against `base.DriveAccess`."""
