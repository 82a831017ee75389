profile: 1
about: A 384 MB card of which CUDA shows 360 MB
cards:
  - name: GeForce 9600 GSO
    pci_address: 0000:01:00.0
    pci_id: 10de:0610
    memory: 384 MiB
    usable_memory: 377028608
    compute_capability: 1.1
    cuda: 6.5
    driver: "340.108"
    opencl: 1.0
    compute_units: 12
    clock_mhz: 1375
