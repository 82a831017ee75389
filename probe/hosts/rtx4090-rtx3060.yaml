profile: 1
about: Two generations of NVIDIA card, 24 GB and 12 GB
cards:
  - name: NVIDIA GeForce RTX 4090
    pci_address: 0000:05:00.0
    pci_id: 10de:2684
    memory: 24564 MiB
    usable_memory: 24111 MiB
    compute_capability: 8.9
    cuda: 12.8
    driver: "570.133.07"
    opencl: 3.0
    compute_units: 128
    clock_mhz: 2520
  - name: NVIDIA GeForce RTX 3060
    pci_address: 0000:01:00.0
    pci_id: 10de:2504
    memory: 12 GiB
    usable_memory: 11911 MiB
    compute_capability: 8.6
    cuda: 12.8
    driver: "570.133.07"
    opencl: 3.0
    compute_units: 28
    clock_mhz: 1777
