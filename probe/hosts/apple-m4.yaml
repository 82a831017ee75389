profile: 1
about: An Apple M4 Pro
cards:
  - name: Apple M4 Pro
    usable_memory: 16 GiB
    opencl: 1.2
    driver: 1.2 1.0
    fp64: false
    compute_units: 20
    clock_mhz: 1000
system:
  platform: arm64-apple-darwin
  alt_platforms: [x86_64-apple-darwin]
  os_name: Darwin
  os_version: 24.3.0
  cpus: 14
  cpu_vendor: Apple
  cpu_model: Apple M4 Pro
  memory: 24 GiB
