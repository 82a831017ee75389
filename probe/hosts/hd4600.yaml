profile: 1
about: An HD 4600 alone, whose CAL target is 7 on the wire and 6 in the forum's list
cards:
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
