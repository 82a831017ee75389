profile: 1
about: No GPU
