profile: 1
about: One NVIDIA and one AMD card, where lost tasks came back for the wrong resource
cards:
  - name: GeForce GTX 460
    pci_address: 0000:01:00.0
    pci_id: 10de:0e22
    memory: 1 GiB
    usable_memory: 1073283072
    compute_capability: 2.1
    cuda: 5.0
    driver: "304.64"
    opencl: 1.1
    compute_units: 7
    clock_mhz: 1350
  - name: AMD Radeon HD 7770
    pci_address: 0000:02:00.0
    pci_id: 1002:683d
    kernel_driver: fglrx_pci
    memory: 1 GiB
    cal: 1.4.1741
    cal_target: 22
    opencl: 1.2
    driver: 1016.4 (VM)
    fp64: true
    compute_units: 10
    clock_mhz: 1000
