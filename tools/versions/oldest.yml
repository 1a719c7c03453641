# The oldest stack that the project promises. `make test-versions` adds the project with pip.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - pytorch=2.4.*=cpu*
  - pytorch_geometric=2.6
  - numba
  - scipy
  - pip
