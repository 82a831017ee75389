profile: 1
about: Unlike cards, 6 GB and 4 GB, which the stock client reports as two of the larger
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
