profile: 1
about: Two CAL targets, with fp64 and OpenCL 1.2 on one card only
cards:
  - name: ATI Radeon HD 5870
    pci_address: 0000:02:00.0
    pci_id: 1002:6898
    kernel_driver: fglrx_pci
    memory: 2 GiB
    cal: 1.4.1734
    cal_target: 8
    opencl: 1.2
    driver: CAL 1.4.1734
    fp64: true
    compute_units: 20
    clock_mhz: 850
  - name: ATI Radeon HD 4670
    pci_address: 0000:01:00.0
    pci_id: 1002:9490
    kernel_driver: fglrx_pci
    memory: 1 GiB
    cal: 1.4.1734
    cal_target: 7
    opencl: 1.0
    driver: CAL 1.4.1734
    fp64: false
    compute_units: 8
    clock_mhz: 750
