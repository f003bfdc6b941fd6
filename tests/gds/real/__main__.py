"""`make setup`: fetch the vendors' libraries into the cache."""

from tests.gds import real

for release in (real.OLDEST, *real.WHEELS):
    print(f"set-up: cuFile {release}", flush=True)
    real.cufile(release)
print("set-up: AMD's HIP runtime", flush=True)
real.hip_runtime()
