profile: 1
about: A rig of 16 cards of three models
cards:
  - name: NVIDIA GeForce RTX 3070
    count: 4
    pci_address: 0000:11:00.0
    pci_id: 10de:2484
    memory: 8 GiB
    usable_memory: 7877 MiB
    compute_capability: 8.6
    cuda: 12.4
    driver: "550.78"
    opencl: 3.0
    compute_units: 46
    clock_mhz: 1725
  - name: NVIDIA GeForce GTX 1660 SUPER
    count: 8
    pci_address: 0000:01:00.0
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
    count: 4
    pci_address: 0000:09:00.0
    pci_id: 10de:1f82
    memory: 4 GiB
    usable_memory: 3904 MiB
    compute_capability: 7.5
    cuda: 12.4
    driver: "550.78"
    opencl: 3.0
    compute_units: 14
    clock_mhz: 1665
