version: 1
hosts:
  localhost:
    limits: {lab.speed: {min: 5}}
    waivers:
      test_sample.py::test_waived: known
      lab::bandwidth_matches_same_model_drives: a narrow slot
