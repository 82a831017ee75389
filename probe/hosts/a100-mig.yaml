profile: 1
about: An A100 cut into three MIG slices, of which CUDA offers the first, and a server's console chip
observations:
  - source: sysfs
    cards:
      - {pci_address: "0000:03:00.0", pci_id: "1a03:2000", kernel_driver: ast}
      - {pci_address: "0000:07:00.0", pci_id: "10de:20b0", kernel_driver: nvidia}
  - source: nvml
    cards:
      - name: NVIDIA A100-SXM4-40GB MIG 3g.20gb
        index: 0
        pci_address: 0000:07:00.0
        uuid: MIG-00000000-0000-0000-0000-000000000001
        board_memory: 19968 MiB
        compute_capability: 8.0
        driver_version: 550.54.15
      - name: NVIDIA A100-SXM4-40GB MIG 2g.10gb
        index: 1
        pci_address: 0000:07:00.0
        uuid: MIG-00000000-0000-0000-0000-000000000002
        board_memory: 9856 MiB
        compute_capability: 8.0
        driver_version: 550.54.15
      - name: NVIDIA A100-SXM4-40GB MIG 1g.5gb
        index: 2
        pci_address: 0000:07:00.0
        uuid: MIG-00000000-0000-0000-0000-000000000003
        board_memory: 4864 MiB
        compute_capability: 8.0
        driver_version: 550.54.15
  - source: cuda
    cards:
      - name: NVIDIA A100-SXM4-40GB MIG 3g.20gb
        index: 0
        pci_address: 0000:07:00.0
        uuid: MIG-00000000-0000-0000-0000-000000000001
        usable_memory: 19968 MiB
        compute_capability: 8.0
        cuda_version: 12.4
        cuda: {multiprocessors: 42, clock_khz: 1410000, warp_size: 32}
