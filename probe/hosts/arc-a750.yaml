profile: 1
about: An Intel Arc card without fp64 beside an iGPU that has it
cards:
  - name: Intel(R) Arc(TM) A750 Graphics
    pci_address: 0000:03:00.0
    pci_id: 8086:56a1
    memory: 8 GiB
    usable_memory: 6451 MiB
    opencl: 3.0
    driver: "22.43.24595"
    fp64: false
    compute_units: 448
    clock_mhz: 2400
  - name: Intel(R) UHD Graphics 630
    pci_address: 0000:00:02.0
    pci_id: 8086:3e91
    integrated: true
    usable_memory: 6 GiB
    opencl: 3.0
    driver: "22.43.24595"
    fp64: true
    compute_units: 23
    clock_mhz: 1100
