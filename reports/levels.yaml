# What a lab can sign. docs/running.md describes the levels, and how to add a claim.

# `subjects`: a failure of any test of these leaves the level unmet.
# `writes`: it needs a scratch drive, or a folder for GDS. `disposable`: it may crash the kernel.
levels:
  check: {subjects: [setup, drive, gpu]}
  accept: {includes: check, writes: true}
  burn-in: {includes: accept, writes: true}
  driver: {subjects: [module], writes: true, disposable: true}

# `each`: what needs a passed test of its own; see SCOPES in levels.py.
# `also`: a marker or a subject whose tests support the claim without saying so.
# `seconds`: how long that test must have run on a real device. Of rounds, the last five count.
# `every_access`: it needs a test through each access that the host is qualified with.
claims:
  setup-sound: {level: check, each: host, says: the set-up is sound}
  drive-healthy: {level: check, each: drive, says: each drive is healthy}
  drive-reads: {level: check, each: drive, says: each drive reads}
  gpu-runs: {level: check, each: gpu, says: each GPU runs a kernel}
  links-clean: {level: check, each: host, says: no link shows errors}
  bring-up: {level: accept, each: free drive, also: ladder, says: each drive climbs the ladder}
  drive-data: {level: accept, each: free drive, every_access: true, says: each drive moves verified data}
  drive-limits: {level: accept, each: free drive, every_access: true, says: each drive is within its limits}
  drives-together: {level: accept, each: drive set, says: the drives work all at once}
  gpu-path: {level: accept, each: drive and gpu, says: each drive and GPU exchange verified data}
  gds-path: {level: accept, each: gds gpu, says: GDS moves verified data on its declared path}
  matrix: {level: accept, each: path set, also: matrix, says: the drives and GPUs work in every pair and all at once}
  soak: {level: burn-in, each: free drive, also: soak, seconds: 3600, every_access: true, says: each drive lasts a soak}
  steady: {level: burn-in, each: free drive, also: steady, seconds: 8400, every_access: true, says: each drive reaches steady state}
  module-conforms: {level: driver, each: host, also: module, says: the module conforms}
  module-alone: {level: driver, each: host, also: module_wide, says: the module works when alone}
  module-hazards: {level: driver, each: host, also: hazard, says: the module survives the hazards}
