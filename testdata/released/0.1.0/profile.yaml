# A host as fetchagent saw it. Replay it with --host FILE. The UUIDs are made up.
profile: 1
system:
  platform: x86_64-pc-linux-gnu
  alt_platforms: [i686-pc-linux-gnu]
  os_name: Linux Debian
  os_version: Debian GNU/Linux 12 (bookworm)
  cpus: 2
  cpu_vendor: GenuineIntel
  cpu_model: Intel(R) Xeon(R) Processor @ 2.60GHz [Family 6 Model 106 Stepping 6]
  cpu_features: fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx fxsr sse sse2 ss ht syscall nx pdpe1gb rdtscp lm constant_tsc rep_good nopl xtopology nonstop_tsc cpuid tsc_known_freq pni pclmulqdq ssse3 fma cx16 pcid sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave avx f16c rdrand hypervisor lahf_lm abm 3dnowprefetch cpuid_fault ssbd ibrs ibpb stibp ibrs_enhanced fsgsbase tsc_adjust bmi1 avx2 smep bmi2 erms invpcid avx512f avx512dq rdseed adx smap avx512ifma clflushopt clwb avx512cd sha_ni avx512bw avx512vl xsaveopt xsavec xgetbv1 xsaves wbnoinvd arat avx512vbmi umip pku ospke avx512_vbmi2 gfni vaes vpclmulqdq avx512_vnni avx512_bitalg avx512_vpopcntdq rdpid fsrm md_clear flush_l1d arch_capabilities
  cache: 48 MiB
  memory: 25273536512 B
benchmark:
  flops: 5.820901447775938e+09
  iops: 1.0454371592659097e+11
  measured_at: 1798230314
observations:
  - source: sysfs
    outcome: ok
    cards:
      - vendor: intel
        name: Intel(R) UHD Graphics 630
        pci_address: "0000:00:02.0"
        pci_id: 8086:3e91
        kernel_driver: i915
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1650
        pci_address: "0000:01:00.0"
        pci_id: 10de:1f82
        kernel_driver: nvidia
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1660 SUPER
        pci_address: "0000:02:00.0"
        pci_id: 10de:21c4
        kernel_driver: nvidia
  - source: kfd
    outcome: absent
  - source: proc-nvidia
    outcome: absent
  - source: nvml
    outcome: ok
    cards:
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1650
        index: 0
        pci_address: "0000:01:00.0"
        pci_id: 10de:1f82
        board_memory: 4096 MiB
        usable_memory: 3904 MiB
        free_memory: 3904 MiB
        compute_capability: "7.5"
        cuda_version: "12.4"
        driver_version: "550.78"
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1660 SUPER
        index: 1
        pci_address: "0000:02:00.0"
        pci_id: 10de:21c4
        board_memory: 6144 MiB
        usable_memory: 5937 MiB
        free_memory: 5937 MiB
        compute_capability: "7.5"
        cuda_version: "12.4"
        driver_version: "550.78"
  - source: cuda
    outcome: ok
    cards:
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1660 SUPER
        index: 0
        pci_address: "0000:02:00.0"
        usable_memory: 5937 MiB
        compute_capability: "7.5"
        cuda_version: "12.4"
        integrated: false
        cuda:
          multiprocessors: 22
          clock_khz: 1785000
          shared_memory_per_block: 49152
          registers_per_block: 65536
          warp_size: 32
          max_pitch: 2147483647
          max_threads_per_block: 1024
          max_block: [1024, 1024, 64]
          max_grid: [2147483647, 65535, 65535]
          constant_memory: 65536
          texture_alignment: 512
          overlap: 1
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1650
        index: 1
        pci_address: "0000:01:00.0"
        usable_memory: 3904 MiB
        compute_capability: "7.5"
        cuda_version: "12.4"
        integrated: false
        cuda:
          multiprocessors: 14
          clock_khz: 1665000
          shared_memory_per_block: 49152
          registers_per_block: 65536
          warp_size: 32
          max_pitch: 2147483647
          max_threads_per_block: 1024
          max_block: [1024, 1024, 64]
          max_grid: [2147483647, 65535, 65535]
          constant_memory: 65536
          texture_alignment: 512
          overlap: 1
  - source: cal
    outcome: ok
  - source: opencl
    outcome: ok
    cards:
      - vendor: intel
        name: Intel(R) UHD Graphics 630
        index: 0
        pci_address: "0000:00:02.0"
        usable_memory: 6144 MiB
        driver_version: 22.43.24595
        fp64: true
        integrated: true
        platform: Intel(R) OpenCL Graphics
        platform_vendor: Intel(R) Corporation
        opencl:
          name: Intel(R) UHD Graphics 630
          vendor: Intel(R) Corporation
          vendor_id: 32902
          available: true
          single_fp_config: 6
          double_fp_config: 63
          endian_little: true
          execution_capabilities: 1
          extensions: cl_khr_fp64 cl_khr_pci_bus_info
          global_mem_size: 6442450944
          local_mem_size: 32768
          clock_mhz: 1100
          compute_units: 23
          platform_version: OpenCL 3.0
          device_version: OpenCL 3.0
          driver_version: 22.43.24595
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1660 SUPER
        index: 0
        pci_address: "0000:02:00.0"
        usable_memory: 5937 MiB
        compute_capability: "7.5"
        driver_version: "550.78"
        fp64: true
        integrated: false
        platform: NVIDIA CUDA
        platform_number: 1
        platform_vendor: NVIDIA Corporation
        opencl:
          name: NVIDIA GeForce GTX 1660 SUPER
          vendor: NVIDIA Corporation
          vendor_id: 4318
          available: true
          single_fp_config: 6
          double_fp_config: 63
          endian_little: true
          execution_capabilities: 1
          extensions: cl_khr_fp64 cl_nv_device_attribute_query
          global_mem_size: 6225395712
          local_mem_size: 32768
          clock_mhz: 1785
          compute_units: 22
          nv_capability_major: 7
          nv_capability_minor: 5
          platform_version: OpenCL 3.0 CUDA
          device_version: OpenCL 3.0 CUDA
          driver_version: "550.78"
      - vendor: nvidia
        name: NVIDIA GeForce GTX 1650
        index: 1
        pci_address: "0000:01:00.0"
        usable_memory: 3904 MiB
        compute_capability: "7.5"
        driver_version: "550.78"
        fp64: true
        integrated: false
        platform: NVIDIA CUDA
        platform_number: 1
        platform_vendor: NVIDIA Corporation
        opencl:
          name: NVIDIA GeForce GTX 1650
          vendor: NVIDIA Corporation
          vendor_id: 4318
          available: true
          single_fp_config: 6
          double_fp_config: 63
          endian_little: true
          execution_capabilities: 1
          extensions: cl_khr_fp64 cl_nv_device_attribute_query
          global_mem_size: 4093640704
          local_mem_size: 32768
          clock_mhz: 1665
          compute_units: 14
          nv_capability_major: 7
          nv_capability_minor: 5
          platform_version: OpenCL 3.0 CUDA
          device_version: OpenCL 3.0 CUDA
          driver_version: "550.78"
