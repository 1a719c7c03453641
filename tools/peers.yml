# The real compiled extensions, as oracles and benchmark rivals.
# torch 2.7.1 is also Gaudi 1.22's, so this doubles as the test of an older stack.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.7.1=cpu*
  - pytorch_geometric
  - pyg-lib
  - pytorch_scatter
  - pytorch_cluster
  - pytorch_sparse
  - pytorch_spline_conv
  - numba
  - wrk # sends the load in benchmarks.serving
  - pip
  - pip:
      - dgl==1.1.3
      - fastapi
      - uvicorn[standard]
      - orjson
      - safetensors
      - hypothesis
      - ipython
      - matplotlib
      - pymetis
      - nbval==0.11.0
      - pytest
      - pytest-xdist
