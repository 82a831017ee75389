profile: 1
about: Two cards of one name and different memory
cards:
  - name: GeForce GTX 1060
    pci_address: 0000:01:00.0
    pci_id: 10de:1c02
    memory: 3 GiB
    usable_memory: 3019 MiB
    compute_capability: 6.1
    cuda: 10.2
    driver: "440.44"
    opencl: 1.2
    compute_units: 9
    clock_mhz: 1708
  - name: GeForce GTX 1060
    pci_address: 0000:02:00.0
    pci_id: 10de:1c03
    memory: 6 GiB
    usable_memory: 6078 MiB
    compute_capability: 6.1
    cuda: 10.2
    driver: "440.44"
    opencl: 1.2
    compute_units: 10
    clock_mhz: 1708
