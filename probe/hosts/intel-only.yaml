profile: 1
about: An Intel iGPU and no other, whose GPU-only requests got nothing
cards:
  - name: Intel(R) HD Graphics 4000
    pci_address: 0000:00:02.0
    pci_id: 8086:0162
    integrated: true
    usable_memory: 1400 MiB
    opencl: 1.2
    driver: "1.0"
    fp64: false
    compute_units: 16
    clock_mhz: 1150
