# The Python of Intel's current image, with the torch of Gaudi 1.22.
# `make test-versions` adds the project with pip.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.7.1=cpu*
  - pytorch_geometric
  - numba
  - scipy
  - pip
