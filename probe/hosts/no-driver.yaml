profile: 1
about: A card that PCI shows and no driver serves, beside a working iGPU
cards:
  - name: NVIDIA GeForce RTX 3060
    pci_address: 0000:01:00.0
    pci_id: 10de:2504
    kernel_driver: none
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
