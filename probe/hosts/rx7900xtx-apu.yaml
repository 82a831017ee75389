profile: 1
about: A Radeon under ROCm beside the processor's own GPU
cards:
  - name: AMD Radeon RX 7900 XTX
    pci_address: 0000:03:00.0
    pci_id: 1002:744c
    memory: 24560 MiB
    gfx_target: gfx1100
    opencl: 2.0
    driver: 3614.0 (HSA1.1,LC)
    fp64: true
    compute_units: 96
    clock_mhz: 2371
  - name: AMD Radeon Graphics
    pci_address: 0000:12:00.0
    pci_id: 1002:164e
    integrated: true
    memory: 512 MiB
    usable_memory: 8 GiB
    gfx_target: gfx1036
    opencl: 2.0
    driver: 3614.0 (HSA1.1,LC)
    fp64: true
    compute_units: 2
    clock_mhz: 2200
