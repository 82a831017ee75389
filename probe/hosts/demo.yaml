profile: 1
about: A GTX 1660 SUPER, a GTX 1650 and an Intel iGPU, the host of the demo
cards:
  - name: NVIDIA GeForce GTX 1660 SUPER
    pci_address: 0000:02:00.0
    pci_id: 10de:21c4
    memory: 6 GiB
    usable_memory: 5937 MiB
    compute_capability: 7.5
    cuda: 12.4
    driver: "550.78"
    opencl: 3.0
    compute_units: 22
    clock_mhz: 1785
  - name: NVIDIA GeForce GTX 1650
    pci_address: 0000:01:00.0
    pci_id: 10de:1f82
    memory: 4 GiB
    usable_memory: 3904 MiB
    compute_capability: 7.5
    cuda: 12.4
    driver: "550.78"
    opencl: 3.0
    compute_units: 14
    clock_mhz: 1665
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
