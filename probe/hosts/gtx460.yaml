profile: 1
about: One GPU beside the CPU, for scarce work, wrong estimates and the daily quota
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
